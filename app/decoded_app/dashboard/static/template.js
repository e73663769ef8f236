export function render({ model }) {
  const root = document.createElement("div")
  root.className = "template"
  const draw = () => { root.innerHTML = model.markup }
  const report = (event) => {
    const source = event.target.closest("[data-action]")
    if (source && (source.tagName === "INPUT") === (event.type === "change")) {
      model.send_msg({ ...source.dataset, value: source.value })
    }
  }
  root.addEventListener("click", report)
  root.addEventListener("change", report)
  model.on("markup", draw)
  draw()
  return root
}
