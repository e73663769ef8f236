const RETRY = 2000 // milliseconds
const MOST_RELOADS = 3 // in a row, before the visitor is asked
const STEADY = 20_000 // milliseconds; a page that is used after this long has recovered

const remember = (fields, address) => history.replaceState({ ...history.state, ...fields }, "", address)

// The address holds the view, so a new connection is a reload once the server answers again.
async function reloadWhenBack() {
  const asking = { cache: "no-store", method: "HEAD" }
  const bokeh = document.querySelector("script[src*='/bokeh.']").src
  while (!await fetch(bokeh, asking).then((answer) => answer.ok, () => false)) {
    await new Promise((resolve) => setTimeout(resolve, RETRY))
  }
  location.reload()
}

// The view itself may be what ends each connection, so the reloads are counted.
function reconnect(toast) {
  const reloads = history.state?.reloads ?? 0
  toast.hidden = false
  if (reloads < MOST_RELOADS) {
    remember({ reloads: reloads + 1 })
    toast.replaceChildren("The connection was lost. This view comes back when the server answers.")
    return reloadWhenBack()
  }
  const again = element("button", "", "Try again"), afresh = element("button", "", "Open without this view")
  again.onclick = () => location.reload()
  afresh.onclick = () => location.assign(location.pathname)
  toast.replaceChildren("The connection keeps being lost.", again, afresh)
}

// The address changes only once what it leaves out is stored, so that a reload gets a matching pair.
function followAddress(model) {
  const keys = new Map([[0, null]]) // of the stored views, by the server's revision
  // A duplicated tab starts with the key of a view that its original still needs.
  if (performance.getEntriesByType("navigation")[0]?.type === "reload") keys.set(-1, history.state?.kept)
  const show = () => {
    const { token, revision } = model.address
    if (!token || !keys.has(revision)) return
    const address = new URL(location)
    address.searchParams.set("view", token)
    remember({ kept: keys.get(revision) }, address)
    for (const [earlier, key] of keys) if (earlier < revision && keys.delete(earlier) && key) discard(key)
  }
  model.on("address", show)
  return async (revision, blob) => {
    const fail = () => void model.send_msg({ action: "not kept" })
    keys.set(revision, blob.size ? await keep(blob).catch(fail) : null)
    show()
  }
}

function download(name, blob) {
  const link = element("a", "")
  link.download = name
  link.href = URL.createObjectURL(blob)
  link.click()
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000)
}

export function render({ model }) {
  const text = element("span", ""), cancel = element("button", "", "Cancel")
  const toast = element("div", "toast", text, cancel)
  let connected = true
  const show = () => {
    text.textContent = model.status
    toast.hidden = connected && !model.status
  }
  cancel.onclick = () => model.send_msg({ action: "cancel" })
  model.on("status", show)

  const keepView = followAddress(model)
  let pieces = []
  model.on("msg:custom", ({ name, revision, piece, last }) => {
    pieces.push(piece)
    if (!last) return
    const blob = new Blob(pieces)
    pieces = []
    name ? download(name, blob) : keepView(revision, blob)
  })

  const start = Date.now()
  addEventListener("pointerdown", () => {
    if (connected && history.state?.reloads && Date.now() - start > STEADY) remember({ reloads: 0 })
  }, true)
  Bokeh.documents[0].on_event("connection_lost", () => {
    if (connected) reconnect(toast)
    connected = false
  })
  const greet = (kept) => send(model, { action: "ready", kept: kept ?? "" })
  model.recalling ? recall().then(greet, () => greet()) : greet()
  show()
  return toast
}
