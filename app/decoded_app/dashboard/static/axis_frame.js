function element(tag, className, ...children) {
  const made = document.createElement(tag)
  made.className = className
  made.append(...children)
  return made
}

// "L_z (kpc km/s)" gets a subscript. Labels hold visitors' text, so they never become markup.
function typeset(label) {
  return label.split(/_([\p{L}]+)/u).map((part, i) => (i % 2 ? element("sub", "", part) : part))
}

function axisPicker(model, side) {
  const label = element("span", "label")
  const menu = element("select", "")
  const log = element("button", "log", "log")
  menu.ariaLabel = `${side} axis`
  log.ariaLabel = `logarithmic ${side} axis`
  menu.onchange = () => model.send_msg({ side, name: menu.value })
  log.onclick = () => model.send_msg({ side, log: !model.axes[side].log })

  const show = () => {
    const axis = model.axes[side]
    label.replaceChildren(...typeset(axis.label))
    menu.value = axis.name
    log.ariaPressed = String(axis.log)
  }
  const list = () => {
    menu.replaceChildren(...Object.entries(model.choices).map(([topic, columns]) => {
      const group = element("optgroup", "", ...columns.map(([name, text]) => new Option(text, name)))
      group.label = topic
      return group
    }))
    show()
  }
  model.on("axes", show)
  model.on("choices", list)
  list()
  return element("div", `picker ${side}`, element("label", "menu", label, menu), log)
}

export function render({ model }) {
  const plot = element("div", "plot", model.get_child("plot"))
  const live = (name) => {
    const text = element("div", name, ...typeset(model[name]))
    model.on(name, () => text.replaceChildren(...typeset(model[name])))
    return text
  }
  plot.append(element("div", "captions", live("caption"), live("legend")), live("notice"))
  return element("div", "view", axisPicker(model, "y"), plot, axisPicker(model, "x"))
}
