// What the mouse, a finger and the keyboard do in a linked view. Places are pixels in its frame.
const MIN_DRAG = 3 // pixels; less is a click
const REACH = 6 // pixels: of the handle along a box's edge
const DOUBLE_CLICK = 350 // milliseconds from a release to the next press
const KEY_STEP = 0.02 // of the frame
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }
const CURSORS = { l: "ew", r: "ew", t: "ns", b: "ns", lt: "nwse", rb: "nwse", rt: "nesw", lb: "nesw" }

const clamp = (value, low, high) => Math.max(low, Math.min(high, value))
const cornersOf = ({ l, t, r, b }) => [[l, t], [r, t], [r, b], [l, b]]

function boundsOf(places) {
  const xs = places.map(([x]) => x), ys = places.map(([, y]) => y)
  return { l: Math.min(...xs), r: Math.max(...xs), t: Math.min(...ys), b: Math.max(...ys) }
}

// The sides of a box that a press takes hold of: "lrtb" inside it, and "" away from it.
function grip(box, [x, y], onlyX) {
  const within = (at, low, high) => low - REACH <= at && at <= high + REACH
  if (!within(x, box.l, box.r) || !(onlyX || within(y, box.t, box.b))) return ""
  const edge = (at, low, high) => {
    const inward = Math.min(REACH, (box[high] - box[low]) / 4) // a small box can still be moved
    return at <= box[low] + inward ? low : at >= box[high] - inward ? high : ""
  }
  return edge(x, "l", "r") + (onlyX ? "" : edge(y, "t", "b")) || "lrtb"
}

class Gestures {
  // `view` is a LinkedView, and `tool()` names what a drag does.
  constructor(view, tool) {
    Object.assign(this, { view, tool })
    const listen = (type, handle) => view.frame.addEventListener(type, (event) => view.axes && handle.call(this, event), { passive: false })
    // On the margin too, so that a box can start outside the frame.
    view.margin.addEventListener("pointerdown", (event) => view.axes && this.press(event))
    listen("pointermove", this.point)
    listen("pointerleave", () => view.hover(null))
    listen("dblclick", this.reset)
    listen("wheel", this.wheel)
    listen("keydown", this.keyDown)
    listen("keyup", this.keyUp)
    listen("blur", this.keyUp)
  }

  place({ clientX, clientY }) {
    const { left, top, width, height } = this.view.frame.getBoundingClientRect()
    return [clamp(clientX - left, 0, width), clamp(clientY - top, 0, height)]
  }

  // A corner plot can have one in each panel.
  get boxes() {
    const { view } = this
    return view.outlines.filter(({ kind }) => kind === "box").map(({ corners }) => boundsOf(corners.map((corner) => view.toPixels(corner))))
  }

  gripAt(place) {
    return this.boxes.map((box) => [box, grip(box, place, this.view.axes.onlyX)]).find(([, sides]) => sides) ?? [null, ""]
  }

  point(event) {
    if (event.buttons) return
    const place = this.place(event), tool = this.tool()
    const sides = tool === "box" ? this.gripAt(place)[1] : ""
    this.view.frame.style.cursor = sides === "lrtb" ? "move" : sides ? `${CURSORS[sides]}-resize`
      : { pan: "grab", zoom: "zoom-in" }[tool] ?? "crosshair"
    this.view.hover(place)
  }

  press(down) {
    if (down.button !== 0 || this.cancel) return
    const { view } = this, { frame } = view, start = this.place(down), tool = this.tool()
    const drag = { box: this.dragBox, lasso: this.dragLasso, pan: this.dragWindow, zoom: this.dragZoom }[tool].call(this, start)
    let moved = false
    clearTimeout(this.click)
    view.hover(null)
    frame.setPointerCapture(down.pointerId)
    frame.onpointermove = (event) => {
      moved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) >= MIN_DRAG
      view.isHeld = moved
      if (moved) drag.move(this.place(event), event.clientX - down.clientX, event.clientY - down.clientY)
    }
    const end = (finish) => {
      frame.onpointermove = frame.onpointerup = frame.onpointercancel = this.cancel = null
      view.isHeld = false
      view.showZoom(null)
      finish()
    }
    frame.onpointercancel = this.cancel = () => end(() => view.finish({ action: "cancel" }))
    frame.onpointerup = () => end(() => {
      if (moved) return drag.finish()
      const at = view.toData(start)
      this.click = setTimeout(() => view.send({ action: "pick", at }), DOUBLE_CLICK)
    })
  }

  // Shows a shape, and has the other views follow it until `commit` makes it part of the selection.
  shape(kind, places) {
    const { l, r, t, b } = boundsOf(places), { view } = this
    this.drawn = { kind, corners: places.map((place) => view.toData(place)) }
    view.showOutlines([this.drawn])
    this.isFlat = r - l < MIN_DRAG || (b - t < MIN_DRAG && !view.axes.onlyX)
    if (!this.isFlat) view.offer({ action: "drag", ...this.drawn })
  }

  commit() {
    this.view.finish(this.isFlat ? { action: "cancel" } : { action: "brush", ...this.drawn })
  }

  shapeBox(box) {
    const { view } = this
    const whole = view.axes.onlyX ? { ...box, t: 0, b: view.size[1] } : box
    this.shape("box", cornersOf(whole))
  }

  dragBox([x0, y0]) {
    const [box, sides] = this.gripAt([x0, y0])
    const move = ([x, y]) => {
      if (!sides) return this.shapeBox({ l: x0, t: y0, r: x, b: y })
      const changed = { ...box }
      for (const side of sides) changed[side] += "lr".includes(side) ? x - x0 : y - y0
      this.shapeBox(changed)
    }
    return { move, finish: () => this.commit() }
  }

  dragLasso(start) {
    if (this.view.axes.onlyX) return this.dragBox(start)
    const places = [start]
    const move = (place) => {
      if (Math.hypot(place[0] - places.at(-1)[0], place[1] - places.at(-1)[1]) >= 1) places.push(place)
      this.shape("lasso", places)
    }
    return { move, finish: () => this.commit() }
  }

  dragWindow() {
    const { view } = this, [width, height] = view.size
    let [lastX, lastY] = [0, 0]
    const move = (_, dx, dy) => {
      view.zoomTo({ l: lastX - dx, r: width + lastX - dx, t: lastY - dy, b: height + lastY - dy });
      [lastX, lastY] = [dx, dy]
    }
    return { move, finish: () => view.catchUp() }
  }

  dragZoom(start) {
    const { view } = this
    let box
    const move = (place) => view.showZoom(box = boundsOf([start, place]))
    const finish = () => {
      if (Math.min(box.r - box.l, box.b - box.t) >= MIN_DRAG) view.zoomTo(box)
    }
    return { move, finish }
  }

  zoomAbout([x, y], factor) {
    const [width, height] = this.view.size
    this.view.zoomTo({ l: x - factor * x, r: x + factor * (width - x), t: y - factor * y, b: y + factor * (height - y) })
  }

  reset() {
    clearTimeout(this.click)
    this.view.finish({ action: "home" })
  }

  // Where the views scroll, so does the wheel, until a view is clicked.
  wheel(event) {
    if (this.view.scrolls() && !event.ctrlKey && !this.view.frame.matches(":focus")) return
    event.preventDefault()
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1)
    this.zoomAbout(this.place(event), Math.exp(clamp(pixels, -300, 300) / 600))
  }

  keyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return
    const { view } = this, [width, height] = view.size, { key } = event
    if (key === "Escape" && this.cancel) this.cancel()
    else if (this.cancel) return
    else if (key in ARROWS) this.arrow(ARROWS[key][0] * KEY_STEP * width, ARROWS[key][1] * KEY_STEP * height, event.shiftKey)
    else if (key === "Enter" || key === " ") {
      if (!this.boxes.length) this.holdBox(this.firstBox())
    } else if (key === "Delete" || key === "Backspace") view.finish({ action: "unbrush" })
    else if (["+", "=", "-"].includes(key)) this.zoomAbout([width / 2, height / 2], key === "-" ? 1.25 : 0.8)
    else if (key === "0") this.reset()
    else return
    event.preventDefault()
  }

  // The middle third of the view or, in a corner plot, of its lower left panel, whose side is 1.
  firstBox() {
    const { view } = this, [width, height] = view.size
    const place = (share) => (view.axes.canZoom ? [share * width, share * height] : view.toPixels([share, share]))
    return boundsOf([place(1 / 3), place(2 / 3)])
  }

  arrow(dx, dy, resizes) {
    const { view } = this, box = this.boxes.at(-1), [width, height] = view.size
    if (!box || this.tool() === "pan") view.zoomTo({ l: 3 * dx, r: width + 3 * dx, t: 3 * dy, b: height + 3 * dy })
    else if (resizes) this.holdBox({ ...box, r: Math.max(box.r + dx, box.l + REACH), t: Math.min(box.t + dy, box.b - REACH) })
    else this.holdBox({ l: box.l + dx, r: box.r + dx, t: box.t + dy, b: box.b + dy })
  }

  // A key that is held down is one drag, and so one step of Undo.
  holdBox(box) {
    this.isKeyed = this.view.isHeld = true
    this.shapeBox(box)
  }

  keyUp() {
    if (!this.isKeyed) return
    this.isKeyed = this.view.isHeld = false
    this.commit()
  }
}

