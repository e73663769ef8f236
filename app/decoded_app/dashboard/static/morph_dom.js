// Makes `shown` equal to `wanted`. Changes only what differs, so that the focus, an open menu and half-typed text stay as they are.
function morph(shown, wanted) {
  const nodes = [...wanted.childNodes]
  while (shown.childNodes.length > nodes.length) shown.lastChild.remove()
  nodes.forEach((node, place) => {
    const old = shown.childNodes[place]
    if (!old) shown.append(node)
    else if (old.isEqualNode(node)) return
    else if (!node.dataset || old.nodeName !== node.nodeName || old.dataset.key !== node.dataset.key) old.replaceWith(node)
    else update(old, node)
  })
}

function update(old, node) {
  const { value, checked } = node
  const isField = node.matches("select:has([selected]), textarea, input:not([type=file])")
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name)
  for (const { name, value } of node.attributes) old.setAttribute(name, value)
  morph(old, node)
  if (isField) Object.assign(old, { value, checked })
}

