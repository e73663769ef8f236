// Only places the page's parts. They are components of their own, which change without it.
export function render({ model }) {
  const part = (name) => element("div", name, model.get_child(name))
  const parts = Object.fromEntries(["navigation", "options", "toolbar", "figure", "caption", "form", "star"].map((name) => [name, part(name)]))
  const main = element("div", "main", parts.options, parts.toolbar, parts.figure, parts.caption)
  const side = element("aside", "", parts.form, parts.star)
  const page = element("div", "page", parts.navigation, element("div", "body", main, side))
  const show = () => {
    for (const [name, shown] of Object.entries(parts)) shown.hidden = !model.shown.includes(name)
    side.hidden = parts.form.hidden && parts.star.hidden
    page.classList.toggle("gallery", parts.figure.hidden)
  }
  model.on("shown", show)
  show()
  return page
}
