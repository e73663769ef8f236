"""A bystander's worst brush while others arrive, open a figure or paste ids."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

from benchmarks.speedups import COMMIT, RELEASE, import_path, released_store, unpack_release
from benchmarks.stopwatch import brush, once, timed_page
from benchmarks.timing import Comparison, Measurement
from nmf_core import open_store
from tests.browser.driver import Dashboard, Plots, chromium, decoded_serve
from tests.browser.wire import WireVisitor

ARRIVING, OPENING_A_FIGURE, PASTED_IDS = 20, 10, 100_000
FIGURE = "trends", "fraction_maps"
_repeats = count()


def run(store, cache):
    """The bystander is in Chromium. The crowd has no browsers, which would take the cores."""
    with chromium() as browser, decoded_serve(store) as (url, _):
        page = _bystander(browser, url)
        arriving = _worst_brush(page, _arrive, url)
        figure = _worst_brush(page, _open_figures, url)
        pasting = _while_pasting(page, Dashboard(browser).open(url), store)
        assert page.problems == []
    work = "A bystander's worst brush while"
    yield Measurement(f"{work} {OPENING_A_FIGURE} open a figure", f"{figure:.2f} s")
    yield Measurement(f"{work} one pastes up to {PASTED_IDS:,} ids", f"{pasting:.2f} s")
    work = f"{work} {ARRIVING} arrive"
    if (release := unpack_release(cache)) is None:
        yield Measurement(work, f"{arriving:.2f} s, with no baseline, as git has no {COMMIT} here")
        return
    older = released_store(release, store, cache)
    with chromium() as browser, decoded_serve(older, PYTHONPATH=import_path(release)) as (url, _):
        baseline = _worst_brush(_bystander(browser, url), _arrive, url)
    yield Comparison(work, RELEASE, baseline, arriving, 10)


def _bystander(browser, url):
    _, page = timed_page(Plots, browser, url, quiet=1000)
    _brush(page)  # a warm-up
    return page


def _brush(page):
    return once(page, lambda: brush(page, next(_repeats)), quiet=300)


def _worst_brush(page, crowd, url):
    """Brush without a pause from when the crowd is ready until it is done."""
    ready = Event()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(asyncio.run, crowd(url, ready))
        assert ready.wait(300)
        times = [_brush(page)]
        while not done.done():
            times.append(_brush(page))
        done.result()
    return max(times)


async def _arrive(url, ready):
    ready.set()
    for visitor in await asyncio.gather(*(WireVisitor.open(url) for _ in range(ARRIVING))):
        visitor.close()


async def _open_figures(url, ready):
    visitors = [await WireVisitor.open(url) for _ in range(OPENING_A_FIGURE)]
    ready.set()
    await asyncio.gather(*(visitor.show(*FIGURE) for visitor in visitors))
    for visitor in visitors:
        visitor.close()


def _while_pasting(page, other, store):
    ids = open_store(store).stars["gaia_id"].dropna().head(PASTED_IDS)
    other.show("Stars", "Table")
    field = other.page.get_by_label("Ids", exact=True)
    field.evaluate("(field, text) => { field.value = text }", " ".join(ids))
    other.press("Select these ids")
    return max(_brush(page) for _ in range(8))
