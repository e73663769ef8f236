const SVG = "http://www.w3.org/2000/svg"
const MARGINS = [70, 70] // pixels of a view's width and height that lie outside its frame
const NOTE_HEIGHT = 26 // more pixels under each view, while subsets or uploads are drawn
const SMALLEST_FRAME = [150, 120], ASPECTS = [0.85, 1.75], BEST_ASPECT = 1.3
const NARROWEST_SPAN = 1e-5 // of the values, which are float32

function shape(tag, attributes) {
  const made = document.createElementNS(SVG, tag)
  for (const entry of Object.entries(attributes)) made.setAttribute(...entry)
  return made
}

function placed(item, left, top) {
  Object.assign(item.style, { left: `${left}px`, top: `${top}px` })
  return item
}

function legendEntry({ label, colour, style }) {
  const line = element("i", style)
  line.style.color = colour
  return element("span", "key", line, label)
}

// Sends the steps of a gesture one at a time, and only the newest, so that none can queue up.
class Steps {
  sent = 0
  answered = 0
  waiting = null

  constructor(model, grid) {
    Object.assign(this, { model, grid })
  }

  get isIdle() {
    return !this.waiting && this.answered >= this.sent
  }

  offer(message) {
    this.waiting = message
    if (this.answered >= this.sent) this.finish(message)
  }

  finish(message) {
    this.waiting = null
    this.model.send_msg({ ...message, step: ++this.sent })
    this.grid.ariaBusy = "true"
  }

  answer(step) {
    this.answered = step
    if (this.waiting) this.offer(this.waiting)
    this.grid.ariaBusy = String(!this.isIdle)
  }
}

class LinkedView {
  axes = null // as shown, which during a gesture is ahead of the server's
  outlines = [] // likewise
  isHeld = false
  size = [0, 0]
  server = {}

  constructor(index, page) {
    Object.assign(this, { index, page })
    const canvas = Object.assign(element("div", "canvas"), { inert: true }) // the frame takes the gestures
    this.parts = Object.fromEntries(["chrome", "note", "lines-key", "notice", "labels", "zoom-box"].map((name) => [name, element("div", name)]))
    this.brush = shape("svg", { class: "brush" })
    this.frame = element("div", "frame", canvas, this.parts.labels, this.brush, this.parts["zoom-box"], this.parts["lines-key"], this.parts.notice)
    Object.assign(this.frame, { tabIndex: 0, role: "application" })
    this.margin = element("div", "margin", this.frame)
    this.el = element("section", `view view${index}`, this.margin, this.parts.note, this.parts.chrome)
    this.plot = new ViewPlot(canvas)
    this.showZoom(null)
    new Gestures(this, () => page.model.drag)
    for (const type of ["click", "change", "submit"]) this.parts.chrome.addEventListener(type, (event) => this.report(event))
  }

  // Each message says which axes it was made on, in case they have changed meanwhile.
  addressed(message) {
    return { ...message, view: this.index, key: this.server.key }
  }

  send(message) { this.page.model.send_msg(this.addressed(message)) }
  offer(message) { this.page.steps.offer(this.addressed(message)) }
  finish(message) { this.page.steps.finish(this.addressed(message)) }
  hover(place) { this.page.tooltip.ask(this, place) }
  scrolls() { return this.page.scrolls }

  async report(event) {
    const source = event.target.closest("[data-action]")
    if (!source || event.type !== ({ FORM: "submit", SELECT: "change" }[source.tagName] ?? "click")) return
    event.preventDefault()
    const message = { ...source.dataset, value: source.value ?? "", ...(source.elements && Object.fromEntries(new FormData(source))) }
    if ("column" in message && (message.value = await pickColumn(source, message.column, message.none)) === null) return
    source.closest("[popover]")?.hidePopover()
    this.send(message)
  }

  toData([x, y]) {
    const along = ({ start, end }, share) => start + share * (end - start)
    return [along(this.axes.x, x / this.size[0]), along(this.axes.y, 1 - y / this.size[1])]
  }

  toPixels([x, y]) {
    const share = ({ start, end }, value) => (value - start) / (end - start)
    return [this.size[0] * share(this.axes.x, x), this.size[1] * (1 - share(this.axes.y, y))]
  }

  zoomTo({ l, r, t, b }) {
    if (!this.axes.canZoom) return
    if (this.axes.isSquare) {
      const scale = Math.max((r - l) / this.size[0], (b - t) / this.size[1])
      const around = (middle, length) => [middle - scale * length / 2, middle + scale * length / 2];
      [[l, r], [t, b]] = [around((l + r) / 2, this.size[0]), around((t + b) / 2, this.size[1])]
    }
    const [left, bottom] = this.toData([l, b]), [right, top] = this.toData([r, t])
    const isUsable = (low, high, { log }) => high - low > NARROWEST_SPAN * Math.max(Math.abs(high), 1e-9) && Math.max(-low, high) < (log ? 37 : 1e37)
    if (!isUsable(left, right, this.axes.x) || !isUsable(bottom, top, this.axes.y)) return
    this.showAxes({ ...this.axes, x: { ...this.axes.x, start: left, end: right }, y: { ...this.axes.y, start: bottom, end: top } })
    this.offer({ action: "zoom", x: [left, right], y: [bottom, top] })
  }

  // Takes what has changed since the last frame.
  update({ layers, ...changes }) {
    const isNew = "key" in changes
    Object.assign(this.server, changes)
    if (isNew) this.showAxes(this.server.axes)
    if ("markup" in changes) morph(this.parts.chrome, Object.assign(element("div", ""), { innerHTML: changes.markup }))
    if ("title" in changes) this.frame.ariaLabel = `${changes.title}. Enter makes a box, arrows move it, and Shift with arrows resizes it.`
    for (const name of ["note", "notice"]) if (name in changes) this.parts[name].textContent = changes[name]
    if ("note" in changes) this.parts.note.title = changes.note // a long one is cut short
    if ("legend" in changes) this.parts["lines-key"].replaceChildren(...changes.legend.map(legendEntry))
    if ("caption" in changes || "markup" in changes) this.parts.chrome.querySelector(".caption")?.replaceChildren(this.server.caption)
    if ("texts" in changes || "marks" in changes) this.showLabels()
    this.plot.draw(layers)
    this.plot.setStarsFaded(Boolean(this.server.dimmed))
  }

  // Shows the server's limits and outlines, once it has heard of every gesture, and makes room for long ticks.
  catchUp() {
    if (this.isHeld || !this.page.steps.isIdle || !this.server.axes) return
    if (this.axes !== this.server.axes) this.showAxes(this.server.axes)
    if (this.outlines !== this.server.outlines) this.showOutlines(this.server.outlines ?? [])
    if (this.tickLength === this.roomForTicks) return
    this.el.style.setProperty("--tick-length", this.roomForTicks = this.tickLength)
    this.page.arrange()
  }

  measure() {
    const { width, height } = this.frame.getBoundingClientRect()
    if (!width || (width === this.size[0] && height === this.size[1])) return
    this.size = [width, height]
    this.plot.show()
    if (this.axes) this.showAxes(this.axes)
  }

  showAxes(axes) {
    this.axes = axes
    this.plot.setWindow(axes)
    this.el.classList.toggle("bare", axes.x.hidden && axes.y.hidden)
    this.showLabels()
    this.showOutlines(this.outlines)
  }

  showLabels() {
    const [width, height] = this.size, { axes, server } = this
    const ticks = (side, length) => (axes[side].hidden ? [] : axes[side].ticks ?? axisTicks(axes[side], side, length))
    const inFrame = (items, make) => items.flatMap((item) => {
      const [x, y] = this.toPixels([item.x, item.y])
      return x >= 0 && x <= width && y >= 0 && y <= height ? placed(make(item), x, y) : []
    })
    const upright = ticks("y", height)
    this.tickLength = Math.max(0, ...upright.map(([, label]) => label.length))
    this.parts.labels.replaceChildren(
      ...ticks("x", width).map(([at, label]) => placed(element("span", "x-tick", ...typeset(label)), this.toPixels([at, 0])[0], height)),
      ...upright.map(([at, label]) => placed(element("span", "y-tick", ...typeset(label)), 0, this.toPixels([0, at])[1])),
      ...inFrame(server.texts ?? [], ({ text, align }) => element("span", `text ${align}`, ...typeset(text))),
      ...inFrame(server.marks ?? [], ({ kind }) => element("span", `mark ${kind}`)),
    )
  }

  showOutlines(outlines) {
    this.outlines = outlines
    this.brush.replaceChildren(...outlines.flatMap(({ kind, corners }) => {
      const places = corners.map((corner) => this.toPixels(corner)), points = places.join(" ")
      const handles = kind === "box" ? places.map(([x, y]) => shape("rect", { x: x - 2.5, y: y - 2.5, width: 5, height: 5 })) : []
      return [shape("polygon", { class: "halo", points }), shape("polygon", { points }), ...handles]
    }))
  }

  showZoom(box) {
    const shown = this.parts["zoom-box"]
    shown.hidden = !box
    if (box) Object.assign(placed(shown, box.l, box.t).style, { width: `${box.r - box.l}px`, height: `${box.b - box.t}px` })
  }
}

// The server says what lies under the pointer, so that no picture has to carry its numbers.
class Tooltip {
  el = Object.assign(element("div", "tooltip"), { hidden: true, role: "tooltip" })

  ask(view, place) {
    this.wanted = place && { view, place }
    if (!place) this.el.hidden = true
    else if (!this.asked) {
      this.asked = this.wanted
      view.send({ action: "hover", at: view.toData(place) })
    }
  }

  refresh() {
    if (this.wanted) this.ask(this.wanted.view, this.wanted.view.el.isConnected && this.wanted.place)
  }

  show(rows) {
    const { asked, wanted, el } = this
    this.asked = null
    if (!wanted || !asked) return
    el.hidden = !rows.length
    el.replaceChildren(...rows.flatMap(([label, text]) => [element("span", "muted", ...typeset(label)), element("span", "", text)]))
    const frame = asked.view.frame.getBoundingClientRect(), [x, y] = [frame.left + asked.place[0], frame.top + asked.place[1]]
    const beside = (at, length, room) => (at + 14 + length < room ? at + 14 : Math.max(0, at - 14 - length))
    placed(el, beside(x, el.offsetWidth, innerWidth), beside(y, el.offsetHeight, innerHeight))
    if (wanted !== asked) this.ask(wanted.view, wanted.place)
  }
}

// The grid that gives the largest frames of a sensible shape. Views scroll before they get too small.
function arrangement(count, width, height, widest, below) {
  const most = clamp(Math.floor(width / (SMALLEST_FRAME[0] + MARGINS[0])), 1, count)
  const options = Array.from({ length: most }, (_, n) => {
    const columns = n + 1, rows = Math.ceil(count / columns)
    const room = [width / columns - MARGINS[0], Math.max(height / rows - MARGINS[1] - below, 0)]
    const frame = [Math.min(room[0], (room[1] + below) * widest), Math.min(room[1], room[0] / ASPECTS[0])]
    return { columns, frame, merit: Math.min(frame[0], frame[1] * BEST_ASPECT) }
  })
  const best = options.filter(({ frame }) => frame[1] >= SMALLEST_FRAME[1]).sort((a, b) => b.merit - a.merit)[0]
  if (best) return best
  const columns = clamp(Math.floor(width / 270), Math.min(2, most), most), across = width / columns - MARGINS[0]
  return { columns, frame: [across, Math.max(SMALLEST_FRAME[1], across / BEST_ASPECT)], scrolls: true }
}

class Page {
  views = []

  constructor(model) {
    const grid = element("div", "views")
    Object.assign(this, { model, grid, maximised: null, hasOverlays: false, steps: new Steps(model, grid), tooltip: new Tooltip() })
    this.setCount(model.count)
    this.observer = new ResizeObserver(() => this.arrange())
    this.observer.observe(this.grid)
  }

  setCount(count) {
    for (const view of this.views.splice(count)) {
      view.el.remove()
      view.plot.remove()
    }
    while (this.views.length < count) {
      this.views.push(new LinkedView(this.views.length, this))
      this.grid.append(this.views.at(-1).el)
    }
  }

  arrange() {
    const { grid, views, maximised } = this, width = grid.clientWidth
    if (!width) return // another page is open
    const isColumn = getComputedStyle(grid).getPropertyValue("--one-column") === "1"
    const below = this.hasOverlays ? NOTE_HEIGHT : 0
    grid.classList.toggle("notes-below", below > 0)
    const { columns, frame, scrolls } = isColumn
      ? { columns: 1, frame: [width - MARGINS[0], Math.min(320, (width - MARGINS[0]) / 1.2)], scrolls: true }
      : arrangement(maximised === null ? views.length : 1, width, grid.clientHeight, maximised === null ? ASPECTS[1] : 2.2, below)
    this.scrolls = scrolls
    grid.style.gridTemplateColumns = `repeat(${columns}, ${Math.floor(frame[0]) + MARGINS[0]}px)`
    grid.style.gridAutoRows = `${Math.floor(frame[1]) + MARGINS[1] + below}px`
    views.forEach((view, index) => { view.el.hidden = maximised !== null && index !== maximised })
    views.forEach((view) => view.measure())
    const sizes = views.map(({ size }) => (size[0] ? size : views[maximised].size).map(Math.round))
    if (String(sizes) !== this.reported) this.model.send_msg({ action: "sizes", sizes, is_new: !this.reported })
    this.reported = String(sizes)
  }

  draw({ step, maximised, hasOverlays, views }) {
    this.steps.answer(step) // first, so that the server paints the next step while this one is drawn
    if (!views) return // the paint has failed
    const moves = views.length !== this.views.length || maximised !== this.maximised || hasOverlays !== this.hasOverlays || views.some((view) => "markup" in view)
    const isAdded = this.views.length && views.length === this.views.length + 1
    Object.assign(this, { maximised, hasOverlays })
    this.setCount(views.length)
    views.forEach((changes, index) => this.views[index].update(changes))
    if (moves) this.arrange()
    if (isAdded) this.views.at(-1).el.scrollIntoView({ block: "nearest" })
    for (const view of this.views) view.catchUp()
    this.tooltip.refresh()
  }
}

export function render({ model }) {
  const page = new Page(model), slot = (name) => element("div", `${name}-slot`, model.get_child(name))
  const panel = slot("panel"), showPanel = () => { panel.hidden = !model.has_panel }
  const stage = element("div", "stage", page.grid, panel)
  const redraw = () => page.views.forEach(({ plot }) => plot.draw(plot.layers))
  model.on("msg:custom", (message) => (message.tooltip ? page.tooltip.show(message.tooltip) : page.draw(unpack(message))))
  model.on("has_panel", showPanel)
  model.on("remove", () => {
    page.observer.disconnect()
    page.setCount(0)
    removeEventListener("themechange", redraw)
  })
  addEventListener("themechange", redraw)
  showPanel()
  return element("div", "explore", element("div", "parts", slot("toolbar"), stage, slot("patterns")), page.tooltip.el)
}
