const text = (className, label) => element("div", className, element("span", "", ...typeset(label)))

const colourBar = (bar) => element("div", "bar", colourRamp(bar), text("upright", bar.title))

function legendKey({ label, colour, style }) {
  const swatch = element("i", style)
  swatch.style.color = colour
  return element("span", "key", swatch, element("span", "", ...typeset(label)))
}

// Each plot takes three tracks each way, so that labels which a row or column lacks take no room.
export function render({ model, view }) {
  layOutBeforeMeasuring(view)
  const slots = model.get_child("plots").map((plot) => element("div", "slot", plot))
  const grid = element("div", "grid", ...slots)
  const legend = element("div", "keys"), message = element("div", "message")
  const plots = element("div", "plots", legend, grid)
  const listing = element("div", "beside", model.get_child("listing"))
  const chart = element("div", "chart", plots, listing, message), progress = element("div", "progress")

  const draw = () => {
    const { cells, columns } = model.content
    const place = (item, cell, row, column) => {
      item.style.gridArea = `${3 * Math.floor(cell / columns) + row} / ${3 * (cell % columns) + column}`
      return item
    }
    grid.querySelectorAll(":scope > :not(.slot)").forEach((label) => label.remove())
    grid.style.gridTemplate = `repeat(${Math.ceil(cells.length / columns) || 1}, auto minmax(105px, 1fr) auto)
      / repeat(${columns}, auto minmax(${columns > 6 ? 150 : 110}px, 1fr) auto)`
    slots.forEach((slot, cell) => { place(slot, cell, 2, 2).hidden = cell >= cells.length })
    cells.forEach(({ title, count, note, x, y, bar }, cell) => grid.append(
      place(element("div", "title", text("", title), text("stars", count)), cell, 1, 2),
      place(text("note", note), cell, 2, 2),
      place(text("across", x), cell, 3, 2),
      place(text("upright", y), cell, 2, 1),
      ...(bar ? [place(colourBar(bar), cell, 2, 3)] : []),
    ))
    legend.replaceChildren(...model.content.legend.map(legendKey))
    message.replaceChildren(element("p", "", ...typeset(model.content.message)))
    plots.hidden = !cells.length
    listing.hidden = !model.content.listed
    message.hidden = !model.content.message
  }
  const showProgress = () => {
    chart.classList.toggle("busy", model.busy)
    progress.textContent = model.progress
  }
  model.on("progress", showProgress)
  model.on("content", draw)
  model.on("busy", showProgress)
  draw()
  showProgress()
  model.send_msg({ action: "ready" })
  return element("div", "", chart, progress)
}
