const SVG = "http://www.w3.org/2000/svg"
const MIN_DRAG = 2 // pixels; less is a click
const CLICK_RADIUS = 6 // pixels
const DOUBLE_CLICK = 300 // milliseconds

function axisPicker(model, side) {
  const label = element("span", "label")
  const menu = element("select", "")
  const log = element("button", "log", "log")
  menu.ariaLabel = `${side} axis`
  log.ariaLabel = `logarithmic ${side} axis`
  menu.onchange = () => model.send_msg({ action: "axis", side, name: menu.value })
  log.onclick = () => model.send_msg({ action: "axis", side, log: !model.axes[side].log })

  const show = () => {
    const axis = model.axes[side]
    label.replaceChildren(...typeset(axis.label))
    menu.value = axis.name
    log.ariaPressed = String(axis.log)
  }
  let listed = null
  const fillMenu = () => {
    if (listed === model.choices) return
    listed = model.choices
    menu.replaceChildren(...Object.entries(JSON.parse(model.choices)).map(([topic, columns]) => {
      const group = element("optgroup", "", ...Object.entries(columns).map(([name, text]) => new Option(text, name)))
      group.label = topic
      return group
    }))
    show()
  }
  model.on("axes", show)
  menu.onpointerenter = menu.onfocus = fillMenu // twelve menus are slow to fill
  show()
  return element("div", `picker ${side}`, element("label", "menu", label, menu), log)
}

// Bokeh's own select tools drop a drag that starts after a pause or outside the frame.
function brushLayer(model, plot) {
  const layer = document.createElementNS(SVG, "svg")
  const outline = layer.appendChild(document.createElementNS(SVG, "polygon"))
  layer.classList.add("brush")
  let click = null
  plot.ondblclick = () => {
    clearTimeout(click)
    model.send_msg({ action: "home" })
  }

  plot.addEventListener("pointerdown", (press) => {
    const kind = model.drag
    if (press.button !== 0 || !["box", "lasso"].includes(kind)) return
    press.stopPropagation()
    clearTimeout(click)
    const frame = plotFrame(model.plot)
    const origin = plot.getBoundingClientRect()
    const place = (event) => frame.clip(event.clientX - origin.left, event.clientY - origin.top)
    const [x0, y0] = place(press)
    const send = (action, pixels) => model.send_msg({ action, corners: pixels.map(frame.toData) })
    let corners = [[x0, y0]]
    plot.setPointerCapture(press.pointerId)
    plot.onpointermove = (event) => {
      const [x, y] = place(event)
      corners = kind === "box" ? [[x0, y0], [x, y0], [x, y], [x0, y]] : [...corners, [x, y]]
      outline.setAttribute("points", corners.join(" "))
    }
    plot.onpointerup = plot.onpointercancel = (event) => {
      plot.onpointermove = plot.onpointerup = plot.onpointercancel = null
      const { width, height } = outline.getBBox()
      outline.removeAttribute("points")
      if (event.type === "pointerup" && Math.min(width, height) >= MIN_DRAG) {
        send(kind, corners)
      } else if (event.type === "pointerup" && Math.max(width, height) < MIN_DRAG) {
        const box = [-CLICK_RADIUS, CLICK_RADIUS].map((step) => [x0 + step, y0 + step])
        click = setTimeout(() => send("pick", box), DOUBLE_CLICK)
      }
    }
  }, { capture: true })
  return layer
}

export function render({ model }) {
  const plot = element("div", "plot", model.get_child("plot"))
  plot.append(brushLayer(model, plot))
  let hoveredPicture = null // the server sends a picture's cell values only once it is hovered over
  plot.addEventListener("pointermove", ({ buttons }) => {
    if (buttons || hoveredPicture === model.pictures) return
    hoveredPicture = model.pictures
    model.send_msg({ action: "hover" })
  })
  const liveText = (name) => {
    const text = element("div", name, ...typeset(model[name]))
    model.on(name, () => text.replaceChildren(...typeset(model[name])))
    return text
  }
  const legend = element("div", "legend"), bar = element("div", "bar")
  const showBar = () => {
    legend.replaceChildren(...typeset(model.bar.title))
    bar.replaceChildren(colourRamp(model.bar))
  }
  model.on("bar", showBar)
  showBar()
  plot.append(element("div", "captions", liveText("caption"), legend), bar, liveText("notice"))
  return element("div", "view", axisPicker(model, "y"), plot, axisPicker(model, "x"))
}
