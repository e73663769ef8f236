"""The dashboard in Chromium, from the visitor's gesture to the last repainted plot."""

from pathlib import Path
from statistics import median

from benchmarks.timing import Comparison
from decoded_app.figures.pages import PAGES
from nmf_core import open_store
from tests.browser.driver import Dashboard, Plots, chromium, serving

STOCK = "six stock link_selections views"
CHEMISTRY = 1
REPEATS = 5

STOPWATCH = """
window.clock = { gesture: 0, changed: 0, painted: 0 }
for (const kind of ["pointerup", "keydown"]) {
  addEventListener(kind, (event) => { clock.gesture = event.timeStamp }, true)
}
for (const method of ["drawImage", "stroke", "fill", "fillText"]) {
  const draw = CanvasRenderingContext2D.prototype[method]
  let pending = false
  CanvasRenderingContext2D.prototype[method] = function (...values) {
    if (!pending) {
      pending = true
      // A task queued from a frame runs once that frame has been painted.
      setTimeout(() => { pending = false; clock.painted = performance.now() })
    }
    return draw.apply(this, values)
  }
}
window.finished = (quiet, since) => new Promise((resolve) => {
  const poll = () => {
    const latest = Math.max(clock.changed, clock.painted)
    const answered = clock.changed > since && clock.painted > clock.changed - 50
    if (answered && performance.now() - latest > quiet) resolve((latest - since) / 1000)
    else setTimeout(poll, 50)
  }
  poll()
})
window.watchData = () => Bokeh.documents[0].on_change((event) => {
  if (event.attr === "data" || event.attr === "markup") clock.changed = performance.now()
})
"""


def run(store: Path, pages: bool = True) -> list[Comparison]:
    size = f"{len(open_store(store)):,} stars"
    with chromium() as browser:
        with serving(store, Path(__file__).with_name("stock_app.py")) as url:
            stock_opening, stock = opened(Plots, browser, url + "stock_app", quiet=2500)
            stock_brush = seconds(stock, lambda n: brush(stock, n), quiet=2500)
            stock.close()
        with serving(store) as url:
            opening, page = opened(Dashboard, browser, url, quiet=1000)
            comparisons = [Comparison(f"Opening, {size}", STOCK, stock_opening, opening, 2.5)]
            comparisons += [
                Comparison(f"{work}, {size}", f"{STOCK}: a brush", stock_brush, taken, 10)
                for work, taken in explore(page).items()
            ]
            comparisons += [
                Comparison(f"{work}, {size}", f"{STOCK}: a brush", stock_brush, taken, 1, note)
                for work, taken, note in (figure_pages(page) if pages else ())
            ]
            assert page.problems == []
    return comparisons


def opened(kind, browser, url, quiet):
    """The median seconds to open the page on a warm server, each time with an empty cache."""
    times, page = [], None
    for _ in range(4):
        if page:
            page.close()
        page = kind(browser)
        page.page.add_init_script(STOPWATCH)
        page.page.goto(url)
        page.page.wait_for_function("clock.painted > 0", polling=200, timeout=300_000)
        page.page.evaluate("watchData(); clock.changed = clock.painted")
        times.append(page.page.evaluate("quiet => finished(quiet, 0)", quiet))
    return median(times[1:]), page


def seconds(page, act, quiet=600, repeats=REPEATS):
    """`act` takes the number of the repeat. The first is a warm-up."""
    times = []
    for repeat in range(repeats + 1):
        act(repeat)
        times.append(page.page.evaluate("quiet => finished(quiet, clock.gesture)", quiet))
    return median(times[1:])


def brush(page, repeat):
    """Never the same box twice, so that no cache can help."""
    page.drag(CHEMISTRY, (-0.7 + 0.03 * repeat, 0.03), (0.2 + 0.02 * repeat, 0.33))


def explore(page):
    def recolour(repeat):
        page.page.get_by_title(f"Colour the views by f{1 + (repeat + 1) % 4}").click()

    times = {"Brush": seconds(page, lambda n: brush(page, n))}
    page.press("Clear selection")
    page.settle()
    times["χ² cut"] = seconds(page, lambda n: page.enter("Reduced χ² below", f"{4.4 + n / 10:g}"))
    page.enter("Reduced χ² below", "5")
    page.settle()
    times["Colour"] = seconds(page, recolour)
    times["M"] = seconds(page, lambda n: page.press("356724"[n]))
    return times


def figure_pages(page):
    """For each page, the figure that takes longest to follow a new selection."""
    limits = (f"fe_h > {-0.95 + step / 2000:.4f}" for step in range(1000))

    def select(_):
        page.select(next(limits))

    for name, figures in ((name, content.figures) for name, content in PAGES.items()):
        times = {}
        for figure in figures:
            page.press("Clear selection")
            page.show(name, figure.title)
            page.settle()
            times[figure.title] = seconds(page, select, repeats=3)
        slowest = max(times, key=times.get)
        others = "; ".join(f"{title} {taken:.2f} s" for title, taken in times.items())
        yield f"{name} page follows a selection", times[slowest], others
