export function render({ model }) {
  const status = element("div", "toast")
  const show = () => {
    status.textContent = model.status
    status.hidden = !model.status
  }
  status.onclick = () => { model.status = "" }
  model.on("status", show)
  model.on("msg:custom", ({ name, content }) => {
    const link = element("a", "")
    link.download = name
    link.href = URL.createObjectURL(new Blob([content]))
    link.click()
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000)
  })
  show()
  return status
}
