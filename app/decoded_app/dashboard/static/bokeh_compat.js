// Every use of BokehJS's undocumented view objects. The browser tests drag and resize through these.

// Shows a plot that was made in the browser, and so belongs to no document. Resolves to its view.
async function showPlot(plot, host) {
  const view = await Bokeh.require("core/build_views").build_view(plot, { parent: null })
  view.build(host)
  Bokeh.index.add(view)
  await view.ready
  return view
}

const imageArray = (pixels, shape) => new (Bokeh.require("core/util/ndarray").Uint32NDArray)(pixels, shape)

// A canvas reads the theme's custom properties only while it is painted.
function repaintPlots() {
  for (const plot of Bokeh.index.query((view) => view.frame && view.request_repaint)) plot.request_repaint()
}

// If the page is resized just as plots are added, Bokeh measures them before it has laid them out.
function layOutBeforeMeasuring(view) {
  view.measure_layout = () => {
    view.layoutable_views.filter((plot) => plot.frame && !plot.layout).forEach((plot) => plot.update_layout())
    Object.getPrototypeOf(view).measure_layout.call(view)
  }
}

