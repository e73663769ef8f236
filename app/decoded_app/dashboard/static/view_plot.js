// The Bokeh plot of a linked view. Its models are made here once, and then only their data change.
const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array }
const FARTHEST_DOT = 65535 // view_frames.py gives a dot's place in this many steps across its window

// Reads what `pack` of view_frames.py wrote.
function unpack({ json, arrays }) {
  const buffer = ArrayBuffer.isView(arrays) ? arrays.slice().buffer : arrays
  return JSON.parse(json, (_, value) => (value?.dtype ? new ARRAYS[value.dtype](buffer, value.offset, value.length) : value))
}

function lookUp({ palette, index }) {
  const colours = new Uint32Array(index.length)
  for (let place = 0; place < index.length; place++) colours[place] = palette[index[place]]
  return colours
}

const fields = (names) => Object.fromEntries(Object.entries(names).map(([property, field]) => [property, { field }]))
const PLACE = { x: "x", y: "y" }, PATH = { xs: "x", ys: "y" }

const image = () => ({
  glyph: new Bokeh.Models.ImageRGBA(fields({ ...PLACE, image: "image", dw: "dw", dh: "dh" })),
  columns: ({ colours, shape, x, y }) =>
    ({ image: [imageArray(lookUp(colours), shape)], x: [x[0]], y: [y[0]], dw: [x[1] - x[0]], dh: [y[1] - y[0]] }),
})

const dots = (style) => () => ({
  glyph: new Bokeh.Models.Scatter({ line_color: null, line_width: 0.6, ...fields({ ...PLACE, size: "size", fill_color: "colour", ...style }) }),
  columns({ colours, across, up, x, y, size }, themed) {
    const spread = (steps, [low, high]) => Float64Array.from(steps, (step) => low + (high - low) * step / FARTHEST_DOT)
    const each = (value) => Array(across.length).fill(value)
    return { x: spread(across, x), y: spread(up, y), colour: lookUp(colours), size: each(size), ink: each(themed("--ink")) }
  },
})

// For a list of marks, each with the same fields.
const marks = (Glyph, names, style) => () => ({
  glyph: new Bokeh.Models[Glyph]({ ...fields(names), ...style }),
  columns: (list, themed) => Object.fromEntries(Object.values(names).map((name) =>
    [name, list.map((mark) => (name === "colour" ? themed(mark.colour) : mark[name]))])),
})
const LINE = { ...PATH, line_color: "colour", line_width: "width" }, DASHED = { line_dash: [5, 4] }

const rings = () => ({
  glyph: new Bokeh.Models.Scatter({ fill_color: null, line_width: 1.3, ...fields({ ...PLACE, size: "size", line_color: "colour" }) }),
  columns(list, themed) {
    const each = (value) => list.flatMap((mark) => Array(mark.x.length).fill(value(mark)))
    const joined = (side) => list.flatMap((mark) => [...mark[side]])
    return { x: joined("x"), y: joined("y"), size: each(({ size }) => size), colour: each(({ colour }) => themed(colour)) }
  },
})

// A rim in the page's colour, so that a subset's line shows on cells of any colour.
const halos = (style) => () => {
  const { glyph, columns } = marks("MultiLine", LINE, { line_alpha: 0.8, ...style })()
  const rim = (mark) => ({ ...mark, colour: "--surface", width: mark.width + 2 })
  return { glyph, columns: (list, themed) => columns(list.map(rim), themed) }
}

const markLayers = (group) => ({
  [`${group} bands`]: marks("Patches", { ...PATH, fill_color: "colour", fill_alpha: "alpha" }, { line_color: null }),
  [`${group} lines`]: marks("MultiLine", LINE),
  [`${group} dashes`]: marks("MultiLine", LINE, DASHED),
  [`${group} rings`]: rings,
})

// From back to front. The names are those of view_frames.py.
const LAYERS = {
  underlay: image, faded: dots(), image, points: dots(),
  ...markLayers("guides"), ...markLayers("curves"),
  "overlays lines halos": halos(), "overlays dashes halos": halos(DASHED), ...markLayers("overlays"),
  medians: dots({ line_color: "ink" }),
}

class ViewPlot {
  constructor(host) {
    const { Plot, Range1d, Toolbar } = Bokeh.Models
    this.host = host
    this.renderers = new Map()
    this.layers = {}
    this.model = new Plot({
      name: "linked view", x_range: new Range1d(), y_range: new Range1d(), toolbar: new Toolbar(), toolbar_location: null,
      title: null, min_border: 0, margin: 0, sizing_mode: "stretch_both", lod_threshold: null,
      outline_line_color: null, background_fill_color: null, border_fill_color: null,
    })
  }

  setWindow({ x, y }) {
    for (const [range, { start, end, log }] of [[this.model.x_range, x], [this.model.y_range, y]]) {
      range.setv({ start, end, tags: log ? ["log10"] : [] })
    }
  }

  // Takes the layers that have changed. Most views use two or three, so each is made when first filled.
  draw(layers) {
    for (const name of Object.keys(layers)) if (`${name} halos` in LAYERS) layers = { ...layers, [`${name} halos`]: layers[name] }
    Object.assign(this.layers, layers)
    const themed = (colour) => (colour.startsWith("--") ? getComputedStyle(this.host).getPropertyValue(colour) : colour)
    const count = this.renderers.size
    for (const [name, data] of Object.entries(layers)) {
      const visible = Boolean(data) && data.length !== 0
      if (this.renderers.has(name)) {
        const { renderer, columns } = this.renderers.get(name)
        if (visible) renderer.data_source.data = columns(data, themed)
        renderer.visible = visible
      } else if (visible) {
        const { glyph, columns } = LAYERS[name]()
        const data_source = new Bokeh.Models.ColumnDataSource({ data: columns(data, themed) })
        const renderer = new Bokeh.Models.GlyphRenderer({ name, glyph, data_source, selection_glyph: null, nonselection_glyph: null, muted_glyph: null })
        this.renderers.set(name, { renderer, columns })
      }
    }
    if (this.renderers.size > count) this.model.renderers = Object.keys(LAYERS).flatMap((name) => this.renderers.get(name)?.renderer ?? [])
  }

  setStarsFaded(faded) {
    for (const [name, property] of [["image", "global_alpha"], ["points", "fill_alpha"]]) {
      const layer = this.renderers.get(name)
      if (!layer || Boolean(layer.faded) === faded) continue
      layer.faded = faded
      layer.renderer.glyph[property] = faded ? 0.3 : 1
    }
  }

  // Call this once the host is on the page.
  show() {
    this.view ??= showPlot(this.model, this.host)
  }

  remove() {
    this.view?.then((view) => view.remove())
  }
}

