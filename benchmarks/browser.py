"""The linked views, the papers' pages and a refit, each against its baseline."""

import time

from benchmarks import fit
from benchmarks.stopwatch import (
    CHEMISTRY,
    STOCK,
    brush,
    once,
    opened,
    seconds,
    seconds_per_repaint,
    stock_times,
    timed_page,
)
from benchmarks.timing import Comparison, Measurement
from decoded_app.figures.gallery import PAGE_FIGURES
from nmf_core import open_store
from tests.browser.driver import Dashboard, chromium, decoded_serve
from tests.browser.relay import relayed_server

PAPERS_PAGES = ("Sample", "Channels", "Failures", "Residuals", "Trends", "Disc", "Groups")
MOST_BRUSH_BYTES, MOST_VISIT_BYTES = 100_000, 1_500_000
MANY_STARS = 1_000_000
SLOW_LINK = {"rate": 5e6, "delay": 0.15}


def explore(store):
    size = f"{len(open_store(store)):,} stars"
    stock_opening, stock_brush = stock_times(store)
    with chromium() as browser, decoded_serve(store) as (url, _):
        opening, page = opened(Dashboard, browser, url, quiet=1000)
        yield Comparison(f"Opening, {size}", STOCK, stock_opening, opening, 2.5)
        for work, taken in _controls(page):
            yield Comparison(f"{work}, {size}", f"{STOCK}: a brush", stock_brush, taken, 10)
        assert page.problems == []
        page.close()


def _controls(page):
    def recolour(repeat):
        page.page.get_by_title(f"Colour the views by f{1 + (repeat + 1) % 4}").click()

    yield "Brush", seconds(page, lambda n: brush(page, n))
    once(page, lambda: page.press("Clear selection"))
    yield "χ² cut", seconds(page, lambda n: page.enter("Reduced χ² below", f"{4.4 + n / 10:g}"))
    once(page, lambda: page.enter("Reduced χ² below", "5"))
    yield "Colour", seconds(page, recolour)
    yield "M", seconds(page, lambda n: page.press("356724"[n]))


def drag(store):
    """How often the views repaint, while the mouse is down, in the time of one stock brush."""
    stars = len(open_store(store))
    target, (_, stock_brush) = 15 if stars > MANY_STARS else 20, stock_times(store)
    with chromium() as browser, decoded_serve(store) as (url, _):
        _, page = timed_page(Dashboard, browser, url, quiet=1000)
        once(page, lambda: brush(page, 0))  # a warm-up
        for work, taken in _drags(page):
            work = f"Repaints while {work}, {stars:,} stars"
            yield Comparison(work, f"{STOCK}: a brush", stock_brush, taken, target)
        assert page.problems == []
        page.close()


def _drags(page):
    def timed(start, middle):
        return seconds_per_repaint(page, *(page.pixel(CHEMISTRY, *at) for at in (start, middle)))

    def draw_box():
        once(page, lambda: page.press("Clear selection"))
        once(page, lambda: page.drag(CHEMISTRY, (-0.6, 0.3), (0, 0.08)))

    draw_box()
    yield "moving a box", timed((-0.3, 0.2), (-0.3, 0.2))
    draw_box()
    yield "resizing a box", timed((0, 0.08), (0, 0.08))
    once(page, lambda: page.press("Clear selection"))
    yield "drawing a box", timed((-0.6, 0.3), (0, 0.08))


def traffic(store):
    """All the bytes between the browser and the server, both ways, as a relay counts them."""
    with chromium() as browser, relayed_server(store) as relay:
        page = Dashboard(browser)
        visit = relay.bytes_during(lambda: page.open(relay.url).settle(2000))
        brushes = [relay.bytes_during(lambda n=n: _brush_at_once(page, n)) for n in range(6)]
        assert page.problems == []
        page.close()
    for work, count, most in (
        ("Bytes for a first visit", visit, MOST_VISIT_BYTES),
        (f"Bytes for the largest of {len(brushes)} brushes", max(brushes), MOST_BRUSH_BYTES),
    ):
        yield Measurement(
            work, f"{count / 1000:,.0f} kB (target {most // 1000:,} kB)", count < most
        )


def _brush_at_once(page, repeat):
    """One move of the mouse, and its release. A longer drag costs a repaint for each step."""
    brush(page, repeat, steps=1)
    page.settle(1000)


def slow_link(store):
    """Opening, brushing, and brushing during a download, at 5 Mbit/s and 150 ms."""
    with chromium() as browser, relayed_server(store, **SLOW_LINK) as relay:
        opening, page = timed_page(Dashboard, browser, relay.url, quiet=2000)
        yield Measurement("Opening over the slow link", f"{opening:.1f} s")
        taken = seconds(page, lambda n: brush(page, n, steps=1), quiet=1000)
        yield Measurement("A brush over it", f"{taken:.2f} s")
        page.show("Stars", "Table")
        stars, start = page.count.inner_text(), time.perf_counter()
        with page.page.expect_download(timeout=120_000) as download:
            page.press("CSV")
        waited = time.perf_counter() - start
        yield Measurement(f"A CSV of {stars} stars begins to arrive", f"{waited:.1f} s")
        page.open_section("Explore")
        page.settle(2000)
        taken = seconds(page, lambda n: brush(page, n, steps=1), quiet=1500, repeats=3)
        yield Measurement("A brush during that download", f"{taken:.2f} s")
        download.value.cancel()
        assert page.problems == []
        page.close()


def pages(store):
    """For each page, the figure that takes longest to follow a new selection."""
    limits = (f"fe_h > {-0.95 + step / 2000:.4f}" for step in range(1000))
    _, stock_brush = stock_times(store)
    with chromium() as browser, decoded_serve(store) as (url, _):
        _, page = timed_page(Dashboard, browser, url, quiet=1000)
        for name in PAPERS_PAGES:
            times = {}
            for figure in PAGE_FIGURES[name.lower()]:
                page.show(name, figure.title)
                page.settle()
                times[figure.title] = seconds(page, lambda _: page.select(next(limits)), repeats=3)
                page.press("Clear selection")
            each = "; ".join(f"{title} {taken:.2f} s" for title, taken in times.items())
            work, baseline = f"{name} follows a selection", f"{STOCK}: a brush"
            yield Comparison(work, baseline, stock_brush, max(times.values()), 1, each)
        assert page.problems == []
        page.close()


def refit(store):
    """From the click to five repainted maps of the new model against the last."""

    def click(repeat):
        page.page.get_by_label("Seed", exact=True).fill(str(repeat + 1))
        page.press("Refit on the selection")

    with chromium() as browser, decoded_serve(store) as (url, _):
        _, page = timed_page(Dashboard, browser, url, quiet=1000)
        page.show("Refit", "Star by star")
        taken = seconds(page, click, repeats=5)
        assert page.problems == []
        page.close()
    stars = open_store(store)
    baseline, _ = fit.papers_fit(stars.stars, stars.elements)
    yield Comparison(
        f"Refit of {len(stars):,} stars, to the repaint",
        fit.baseline_name(stars),
        baseline,
        taken,
        50,
    )
