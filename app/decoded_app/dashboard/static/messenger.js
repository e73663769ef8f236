const RETRY = 2000 // milliseconds

// The address holds the view, so a new connection is a reload once the server answers again.
async function reloadWhenBack() {
  const asking = { cache: "no-store", method: "HEAD" }
  const bokeh = document.querySelector("script[src*='/bokeh.']").src
  while (!await fetch(bokeh, asking).then((answer) => answer.ok, () => false)) {
    await new Promise((resolve) => setTimeout(resolve, RETRY))
  }
  location.reload()
}

export function render({ model }) {
  // The login page hands on a long link this way.
  if (location.hash.startsWith("#view=")) location.replace(`?${location.hash.slice(1)}`)
  const text = element("span", ""), cancel = element("button", "", "Cancel")
  const toast = element("div", "toast", text, cancel)
  const show = () => {
    text.textContent = model.status
    toast.hidden = !model.status
  }
  cancel.onclick = () => model.send_msg({ action: "cancel" })
  model.on("status", show)
  model.on("token", () => {
    const address = new URL(location)
    address.searchParams.set("view", model.token)
    history.replaceState(history.state, "", address)
  })
  model.on("msg:custom", ({ name, content, keep: view }) => {
    if (view) return keep(view)
    const link = element("a", "")
    link.download = name
    link.href = URL.createObjectURL(new Blob([content]))
    link.click()
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000)
  })
  Bokeh.documents[0].on_event("connection_lost", () => {
    text.textContent = "The connection was lost. This view comes back when the server answers."
    toast.hidden = false
    cancel.remove()
    reloadWhenBack()
  })
  if (model.recalling) {
    const answer = (content) => model.send_msg({ action: "recalled", content: content ?? "" })
    recall().then(answer, () => answer(""))
  }
  show()
  return toast
}
