"""Timing in Chromium, from the visitor's gesture to the last repaint."""

import time
from functools import cache
from math import cos, sin
from pathlib import Path
from statistics import median

from tests.browser.driver import Plots, chromium, serving

STOCK = "six stock link_selections views"
CHEMISTRY = 1
REPEATS = 5

_CLOCK = """
window.clock = { gesture: 0, changed: 0, painted: 0, arrived: 0, repaints: 0 }
addEventListener("servermessage", ({ detail }) => {
  if (detail.includes?.('"arrays"')) clock.changed = clock.arrived = performance.now()
})
for (const kind of ["pointerup", "keydown", "change"]) {
  addEventListener(kind, (event) => { clock.gesture = event.timeStamp }, true)
}
for (const method of ["drawImage", "stroke", "fill", "fillText"]) {
  const draw = CanvasRenderingContext2D.prototype[method]
  let pending = false
  CanvasRenderingContext2D.prototype[method] = function (...values) {
    if (!pending) {
      pending = true
      if (clock.arrived) clock.repaints++ // new pictures of the linked views, on the screen
      clock.arrived = 0
      // A task queued from a frame runs once that frame has been painted.
      setTimeout(() => { pending = false; clock.painted = performance.now() })
    }
    return draw.apply(this, values)
  }
}
const working = () => [...Bokeh.documents[0].all_models]
  .some(({ data }) => data?.status || (data?.content && data.busy))
window.finished = (quiet, since) => new Promise((resolve, reject) => {
  const poll = () => {
    const latest = Math.max(clock.changed, clock.painted)
    const over = clock.changed > since && performance.now() - latest > quiet && !working()
    if (over) resolve((latest - since) / 1000)
    else if (performance.now() - since > 120_000) reject(new Error("The page did not follow"))
    else setTimeout(poll, 50)
  }
  poll()
})
window.watchData = () => Bokeh.documents[0].on_change(({ attr }) => {
  if (["data", "busy", "status", "content"].includes(attr)) clock.changed = performance.now()
})
"""


def timed_page(kind, browser, url, quiet):
    """The seconds to open the page with an empty cache, and the page."""
    page = kind(browser)
    page.page.add_init_script(_CLOCK)
    page.page.goto(url, timeout=300_000)
    page.page.wait_for_function("clock.painted > 0", polling=200, timeout=60_000)
    page.page.evaluate("watchData(); clock.changed = clock.painted")
    return page.page.evaluate("quiet => finished(quiet, 0)", quiet), page


def opened(kind, browser, url, quiet):
    """The median seconds to open the page on a warm server, and the last page."""
    times, page = [], None
    for _ in range(4):
        if page:
            page.close()
        taken, page = timed_page(kind, browser, url, quiet)
        times.append(taken)
    return median(times[1:]), page


def once(page, act, quiet=600):
    act()
    return page.page.evaluate("quiet => finished(quiet, clock.gesture)", quiet)


def seconds(page, act, quiet=600, repeats=REPEATS):
    """`act` takes the number of the repeat. The first is a warm-up."""
    return median([once(page, lambda n=n: act(n), quiet) for n in range(repeats + 1)][1:])


def box(repeat):
    """Never the same twice, so that no cache can help."""
    return -0.7 + 0.03 * (repeat % 7), 0.03 + repeat / 2000, 0.2 + 0.02 * (repeat % 5), 0.33


def brush(page, repeat, steps=4):
    """From two corners by turns, as a press on the last box would move that one."""
    left, bottom, right, top = box(repeat)
    if repeat % 2:
        page.drag(CHEMISTRY, (right + 0.1, top + 0.03), (left, bottom), steps=steps)
    else:
        page.drag(CHEMISTRY, (left - 0.1, bottom - 0.03), (right, top), steps=steps)


def seconds_per_repaint(page, start, middle, duration=4):
    """Press at `start`, and circle about `middle` without a pause; both are in pixels."""
    mouse, began = page.page.mouse, time.perf_counter()
    count = "[clock.repaints, performance.now() / 1000]"
    mouse.move(*start)
    mouse.down()
    first, since = page.page.evaluate(count)
    while (elapsed := time.perf_counter() - began) < duration:
        mouse.move(middle[0] + 25 * cos(3 * elapsed), middle[1] + 15 * sin(3 * elapsed))
    last, until = page.page.evaluate(count)
    once(page, mouse.up)
    return (until - since) / max(last - first, 1)


@cache
def stock_times(store):
    """The baseline's seconds to open, and to follow a brush."""
    with chromium() as browser, serving(store, Path(__file__).with_name("stock_app.py")) as url:
        opening, page = opened(Plots, browser, url + "stock_app", quiet=2500)
        brushing = seconds(page, lambda n: brush(page, n), quiet=2500)
        page.close()
    return opening, brushing
