const RETRY_INTERVAL = 2000 // milliseconds
const ADDRESS_DELAY = 400 // milliseconds, within which the address follows a change
const MAX_RELOADS = 3 // in a row, before the visitor is asked
const RECOVERY_TIME = 20_000 // milliseconds; a page that is used after this long has recovered

const updateHistory = (fields, address) => history.replaceState({ ...history.state, ...fields }, "", address)

// The address holds the view, so a new connection is a reload once the server answers again.
async function reloadWhenBack() {
  const options = { cache: "no-store", method: "HEAD" }
  const bokeh = document.querySelector("script[src*='/bokeh.']").src
  while (!await fetch(bokeh, options).then((answer) => answer.ok, () => false)) {
    await new Promise((resolve) => setTimeout(resolve, RETRY_INTERVAL))
  }
  location.reload()
}

// The view itself may be what ends each connection, so the reloads are counted.
function reconnect(toast) {
  const reloads = history.state?.reloads ?? 0
  toast.hidden = false
  if (reloads < MAX_RELOADS) {
    updateHistory({ reloads: reloads + 1 })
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
    updateHistory({ kept: keys.get(revision) }, address)
    for (const [earlier, key] of keys) if (earlier < revision && keys.delete(earlier) && key) deleteView(key)
  }
  model.on("address", show)
  addEventListener("popstate", show) // an older entry holds the view as it was then
  return async (revision, blob) => {
    const fail = () => void model.send_msg({ action: "not stored" })
    keys.set(revision, blob.size ? await storeView(blob).catch(fail) : null)
    show()
  }
}

// Back and Forward move between pages and figures, and leave the selection alone.
function followPlace(model) {
  const show = () => {
    const { page, figure, is_new: isNew } = model.place
    if (page) history[isNew ? "pushState" : "replaceState"]({ ...history.state, place: { page, figure } }, "")
  }
  model.on("place", show)
  addEventListener("popstate", ({ state }) => state?.place && model.send_msg({ action: "go", ...state.place }))
  show()
}

function listenForUndo(model) {
  addEventListener("keydown", (event) => {
    const key = event.key?.toLowerCase(), [target] = event.composedPath()
    if (!(event.ctrlKey || event.metaKey) || event.altKey || !(key === "z" || (key === "y" && event.ctrlKey))) return
    if (target.matches?.("textarea, input:read-write")) return // a text field undoes its own typing
    event.preventDefault()
    model.send_msg({ action: key === "y" || event.shiftKey ? "redo" : "undo" })
  })
}

// The clipboard is closed to pages that are served without HTTPS, except on this machine.
async function copyLink({ detail: button }) {
  await new Promise((resolve) => setTimeout(resolve, ADDRESS_DELAY))
  try {
    await navigator.clipboard.writeText(location.href)
  } catch {
    return prompt("Copy this link", location.href)
  }
  button.textContent = "Copied"
  setTimeout(() => { button.textContent = "Copy link" }, 1500)
}

function download(name, href) {
  Object.assign(element("a", ""), { download: name, href }).click()
}

// A file comes as an address beside the page, or without a server in chunks. A view to store comes
// in pieces, each either in chunks or kept from the view before, and then its revision.
function receiveFiles(model) {
  const onViewReceived = followAddress(model)
  let chunks = [], pieces = [], earlier = []
  model.on("msg:custom", ({ name, address, chunk, last, kept, revision }) => {
    if (address) return download(name, `${location.origin}${location.pathname.replace(/\/$/, "")}/${address}`)
    if (kept !== undefined) return pieces.push(earlier[kept])
    if (revision) {
      earlier = pieces.splice(0)
      return onViewReceived(revision, new Blob(earlier))
    }
    chunks.push(chunk)
    if (!last) return
    const blob = new Blob(chunks.splice(0))
    if (!name) return pieces.push(blob)
    const href = URL.createObjectURL(blob)
    download(name, href)
    setTimeout(() => URL.revokeObjectURL(href), 60_000)
  })
}

export function render({ model }) {
  const text = element("span", ""), cancel = element("button", "", "Cancel")
  const toast = element("div", "toast", text, cancel)
  let connected = true
  const show = () => {
    text.textContent = model.status + (model.waiting ? ` (${model.waiting} more to download)` : "")
    toast.hidden = connected && !model.status
  }
  cancel.onclick = () => model.send_msg({ action: "cancel" })
  model.on("status", show)
  model.on("waiting", show)
  toast.role = "status"
  followPlace(model)
  listenForUndo(model)
  addEventListener("copylink", copyLink)
  addEventListener("toggletools", () => document.documentElement.toggleAttribute("data-tools"))
  receiveFiles(model)

  const reportTheme = () => { model.dark = document.documentElement.dataset.theme === "dark" }
  addEventListener("themechange", reportTheme)
  addEventListener("themechange", repaintPlots)
  reportTheme()

  const start = Date.now()
  addEventListener("pointerdown", () => {
    if (connected && history.state?.reloads && Date.now() - start > RECOVERY_TIME) updateHistory({ reloads: 0 })
  }, true)
  Bokeh.documents[0].on_event("connection_lost", () => {
    if (connected) reconnect(toast)
    connected = false
  })
  const reportReady = (stored) => send(model, { action: "ready", stored: stored ?? "" })
  model.needs_stored_view ? loadView().then(reportReady, () => reportReady()) : reportReady()
  show()
  return toast
}
