const TABLE_SHARE = 0.36 // of the width, for a table beside plots
const NARROW = 860 // pixels; in less, the table lies below the plots
const RESIZE_DELAY = 120 // milliseconds

const text = (className, label) => element("div", className, element("span", "", ...typeset(label)))

const colourBar = (bar) => element("div", "bar", colourRamp(bar), text("upright", bar.title))

function legendKey({ label, colour, style }) {
  const swatch = element("i", style)
  swatch.style.color = colour
  return element("span", "key", swatch, element("span", "", ...typeset(label)))
}

function finding({ text, heading, grade, colour }) {
  if (!heading) return element("p", "lead", ...typeset(text))
  const badge = element("span", "grade", grade)
  badge.dataset.grade = grade
  const card = element("section", "card", element("h3", "", element("span", "", ...typeset(heading)), badge), element("p", "", ...typeset(text)))
  card.style.borderLeftColor = colour
  return card
}

// Each plot takes three tracks each way, so that labels which a row or column lacks take no room.
export function render({ model, view }) {
  layOutBeforeMeasuring(view)
  const slots = model.get_child("plots").map((plot) => element("div", "slot", plot))
  const grid = element("div", "grid", ...slots)
  const findings = element("div", "findings"), legend = element("div", "keys"), message = element("div", "message")
  const plots = element("div", "plots", findings, legend, grid)
  const more = element("button", "more", "More below ↓") // many systems hide scroll bars
  const offerMore = () => {
    more.hidden = plots.scrollHeight - plots.scrollTop < plots.clientHeight + 24
    Object.assign(more.style, { left: `${plots.offsetWidth}px`, top: `${plots.offsetHeight}px` })
  }
  more.onclick = () => plots.scrollBy({ top: 0.85 * plots.clientHeight, behavior: "smooth" })
  plots.onscroll = offerMore
  new ResizeObserver(offerMore).observe(plots)
  const listing = element("div", "beside", model.get_child("listing"))
  const chart = element("div", "chart", plots, more, listing, message), progress = element("div", "progress")
  chart.style.setProperty("--table", `${100 * TABLE_SHARE}%`)

  const draw = () => {
    const { cells, columns, widest, heights = [0, 0] } = model.content
    const place = (item, cell, row, column) => {
      Object.assign(item.style, { gridRowStart: 3 * cell.row + row, gridColumnStart: 3 * cell.column + column })
      return item
    }
    grid.querySelectorAll(":scope > :not(.slot)").forEach((label) => label.remove())
    const sizes = { rows: 1 + Math.max(0, ...cells.map(({ row }) => row)), columns, widest: `${widest * columns}px`, low: `${heights[0]}px`, high: `${heights[1]}px` }
    for (const [name, value] of Object.entries(sizes)) grid.style.setProperty(`--${name}`, value)
    slots.forEach((slot, number) => {
      slot.hidden = number >= cells.length
      if (!slot.hidden) place(slot, cells[number], 2, 2)
    })
    cells.forEach((cell) => grid.append(
      place(Object.assign(element("div", "title", text("", cell.title), text("stars", cell.count)), { title: cell.count }), cell, 1, 2),
      place(text("note", cell.note), cell, 2, 2),
      place(text("across", cell.x), cell, 3, 2),
      place(text("upright", cell.y), cell, 2, 1),
      ...(cell.bar ? [place(colourBar(cell.bar), cell, 2, 3)] : []),
    ))
    listing.style.setProperty("--rows", model.content.rows ?? 0)
    findings.replaceChildren(...model.content.findings.map(finding))
    legend.replaceChildren(...model.content.legend.map(legendKey))
    message.replaceChildren(element("p", "", ...typeset(model.content.message)))
    grid.hidden = !cells.length
    plots.hidden = !cells.length && !findings.children.length
    chart.classList.toggle("no-plots", !cells.length)
    listing.hidden = !model.content.listed
    message.hidden = !model.content.message
    requestAnimationFrame(offerMore)
  }
  const showProgress = () => {
    chart.classList.toggle("busy", model.busy)
    chart.classList.toggle("stale", model.stale)
    progress.textContent = model.progress
  }

  // The server lays the plots out. Its first message also tells it that the grid has been built.
  let timer = null, reported = null
  const reportSize = () => {
    const width = chart.clientWidth, narrow = width < NARROW
    const height = getComputedStyle(chart).position === "static" ? 0 : chart.clientHeight
    if (!width || !chart.isConnected || reported === `${width} ${height}`) return
    reported = `${width} ${height}`
    chart.classList.toggle("narrow", narrow)
    const beside = narrow ? [width, height * (1 - TABLE_SHARE)] : [width * (1 - TABLE_SHARE), height]
    model.send_msg({ plots: slots.length, alone: [width, height], beside })
  }
  new ResizeObserver(() => {
    clearTimeout(timer)
    if (reported) timer = setTimeout(reportSize, RESIZE_DELAY)
    else reportSize()
  }).observe(chart)
  // Where there is more to see below, the wheel scrolls to it, and zooms only with Ctrl.
  plots.addEventListener("wheel", (event) => {
    const scrolls = plots.scrollHeight > plots.clientHeight + 1 || chart.clientHeight > innerHeight
    if (scrolls && !event.ctrlKey) event.stopPropagation()
  }, { capture: true, passive: true })

  model.on("progress", showProgress)
  model.on("content", draw)
  model.on("busy", showProgress)
  model.on("stale", showProgress)
  draw()
  showProgress()
  return element("div", "", chart, progress)
}
