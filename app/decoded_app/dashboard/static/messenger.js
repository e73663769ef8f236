export function render({ model }) {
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
    history.replaceState(null, "", address)
  })
  model.on("msg:custom", ({ name, content }) => {
    const link = element("a", "")
    link.download = name
    link.href = URL.createObjectURL(new Blob([content]))
    link.click()
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000)
  })
  show()
  return toast
}
