const ROW = 23 // pixels; table.css gives the rows of a long table this height
const TALLEST = 4_000_000 // pixels; browsers cannot scroll much further
const KEPT_BLOCKS = 30

function heading(model, { name, label, numeric, removable }) {
  const { sort, descending } = model.content
  const button = (className, action, title, ...content) => Object.assign(element("button", className, ...content), {
    title, onclick: () => model.send_msg({ action, name }),
  })
  const arrow = sort === name ? (descending ? " ▼" : " ▲") : ""
  const cell = element("th", numeric ? "number" : "", button("sort", "sort", `Sort by ${label}`, ...typeset(label), arrow))
  cell.firstChild.dataset.name = name
  if (arrow) cell.ariaSort = descending ? "descending" : "ascending"
  if (removable) {
    cell.append(button("remove", "remove", "Hide this column", "×"))
    cell.lastChild.ariaLabel = `Hide ${label}`
  }
  return cell
}

// A table that fits one block is drawn whole. A longer one stays in place, and draws only the rows
// that its scroll bar stands for, whose blocks it asks the server for.
export function render({ model }) {
  const head = element("tr", ""), body = element("tbody", ""), spacer = element("div", "")
  const table = element("table", "", element("thead", "", head), body)
  const frame = element("div", "frame", table), scroller = element("div", "rows", frame, spacer)
  const position = element("span", "position muted")
  const add = element("button", "", "+ Add a column"), addText = element("select", "")
  const root = element("div", "listing", scroller, element("div", "foot", position, addText, add))
  add.onclick = async () => {
    const key = await pickColumn(add)
    if (key) model.send_msg({ action: "add", key })
  }
  addText.ariaLabel = "Add ids or text"
  addText.onchange = () => model.send_msg({ action: "add text", name: addText.value })
  scroller.tabIndex = 0
  scroller.role = "group"
  scroller.ariaLabel = "Table. The arrow keys move through the rows, and Enter opens one."
  position.ariaLive = "polite"
  let blocks = new Map(), asked = null, top = 0, cursor = null, placedAt = 0, wheel = 0

  const isLong = () => model.content.length > model.content.block
  const inSight = () => Math.max(1, Math.floor((scroller.clientHeight - head.offsetHeight) / ROW))
  const lastTop = () => Math.max(0, model.content.length - inSight())
  const rowAt = (index) => blocks.get(Math.floor(index / model.content.block))?.[index % model.content.block]
  const open = (index) => model.send_msg({ action: "open", version: model.content.version, index })

  const drawRow = (index) => {
    const { columns, labels, opens } = model.content, found = rowAt(index)
    const row = element("tr", opens ? "opens" : "", ...columns.map(({ name, numeric }, place) => {
      const text = (found?.cells[place] ?? "").replace(numeric ? /^-/ : /$^/, "−")
      return element("td", numeric ? "number" : "", ...(name === labels ? typeset(text) : [text]))
    }))
    row.dataset.index = index
    row.classList.toggle("cursor", index === cursor)
    row.classList.toggle("chosen", found?.star === model.chosen)
    return row
  }
  const draw = () => {
    const { length, block, version } = model.content
    const [first, end] = isLong() ? [top, Math.min(length, top + inSight() + 1)] : [0, length]
    body.replaceChildren(...Array.from({ length: end - first }, (_, n) => drawRow(first + n)))
    const count = (n) => n.toLocaleString("en")
    position.textContent = isLong() ? `${count(first + 1)} to ${count(Math.min(end, first + inSight()))} of ${count(length)}` : ""
    // One request at a time, so that a drag of the scroll bar does not queue up hundreds.
    const wanted = [first, end - 1, Math.min(length - 1, end + block / 4)].find((index) => index >= 0 && !rowAt(index))
    if (length && wanted !== undefined && asked === null) {
      asked = Math.floor(wanted / block)
      model.send_msg({ action: "rows", version, block: asked })
    }
  }
  const range = () => scroller.scrollHeight - scroller.clientHeight
  const moveTo = (row) => {
    top = Math.max(0, Math.min(lastTop(), row))
    if (isLong()) scroller.scrollTop = range() * top / (lastTop() || 1)
    placedAt = scroller.scrollTop
    draw()
  }
  const resize = () => {
    if (!scroller.clientHeight) return
    frame.style.height = isLong() ? `${scroller.clientHeight}px` : ""
    spacer.style.height = isLong() ? `${Math.min(TALLEST, lastTop() * ROW)}px` : 0
    moveTo(top)
  }
  let lastColumn = null
  const show = () => {
    const { columns, first, start, keeps_place, takes_more, texts = [] } = model.content
    add.hidden = !takes_more
    addText.hidden = !texts.length
    addText.replaceChildren(new Option("+ Ids or text", ""), ...texts.map(([name, label]) => new Option(label, name)))
    const focused = head.querySelector(":focus")?.dataset.name
    // A column that the visitor adds comes last. One that the figure adds elsewhere moves nothing.
    const hasGrown = keeps_place && columns.length > head.children.length && columns.at(-1).name !== lastColumn
    lastColumn = columns.at(-1)?.name
    blocks = new Map([[Math.floor(start / model.content.block), first]])
    asked = null
    if (!keeps_place) [top, cursor, scroller.scrollTop] = [start, null, 0]
    root.classList.toggle("long", isLong())
    head.replaceChildren(...columns.map((column) => heading(model, column)))
    ;[...head.querySelectorAll(".sort")].find(({ dataset }) => dataset.name === focused)?.focus()
    draw()
    resize()
    if (hasGrown) scroller.scrollLeft = scroller.scrollWidth
    if (!isLong() && !keeps_place && start) scroller.scrollTop = body.children[start].offsetTop - head.offsetHeight
  }

  scroller.onscroll = () => {
    if (!isLong() || scroller.scrollTop === placedAt) return
    placedAt = scroller.scrollTop
    top = Math.round(lastTop() * placedAt / range())
    draw()
  }
  // In a very long table a pixel of the scroll bar is many rows, so the wheel is counted here.
  scroller.addEventListener("wheel", (event) => {
    if (lastTop() * ROW <= TALLEST || event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) return
    event.preventDefault()
    wheel += event.deltaY / (event.deltaMode ? 1 : ROW)
    moveTo(top + Math.trunc(wheel))
    wheel %= 1
  }, { passive: false })
  scroller.onkeydown = (event) => {
    if (event.target !== scroller || !model.content.length) return
    if (event.key === "Enter" && cursor !== null) return open(cursor)
    const page = inSight(), all = model.content.length
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: all, Home: -all }[event.key]
    if (!step) return
    event.preventDefault()
    cursor = Math.max(0, Math.min(all - 1, (cursor ?? top - 1) + step))
    moveTo(Math.min(cursor, Math.max(top, cursor - page + 1)))
    if (!isLong()) body.children[cursor].scrollIntoView({ block: "nearest" })
  }
  body.onclick = ({ target }) => {
    if (!model.content.opens || String(getSelection())) return // text is being selected, to copy it
    cursor = Number(target.closest("tr").dataset.index)
    open(cursor)
  }
  model.on("msg:custom", ({ version, block, rows }) => {
    if (version !== model.content.version) return
    asked = null
    if (blocks.size >= KEPT_BLOCKS) blocks.delete(blocks.keys().next().value)
    blocks.set(block, rows)
    draw()
  })
  model.on("content", show)
  model.on("chosen", draw)
  new ResizeObserver(resize).observe(scroller)
  show()
  return root
}
