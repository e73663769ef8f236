"""Twenty visitors at once while one refits, and the server's memory after 200 visits."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from threading import Event

import numpy as np

from benchmarks.memory import gigabytes, peak_gigabytes
from benchmarks.stopwatch import CHEMISTRY, STOCK, box, brush, once, stock_times, timed_page
from benchmarks.timing import Comparison, Measurement
from tests.browser.driver import Dashboard, chromium, decoded_serve
from tests.browser.wire import WireVisitor

VISITORS = 20
SECONDS_BETWEEN_BRUSHES = (2, 4)
TIMED_BRUSHES = 40
ROUNDS, VISITS_IN_ROUND = 4, 50
SECONDS_TO_FREE = 45
MOST_GROWTH = 0.05
FORMATS = ("CSV", "CSV", "FITS", "Parquet", "ECSV")


def run(store):
    _, stock_brush = stock_times(store)
    with chromium() as browser, decoded_serve(store) as (url, _):
        seen, wired, refits = _crowd(browser, url)
    yield Comparison(
        f"95th-percentile brush among {VISITORS} visitors, one of them in Chromium",
        f"{STOCK}: a brush of one visitor",
        stock_brush,
        np.percentile(seen, 95),
        1,
        f"median {np.median(seen):.2f} s of {len(seen)}, during {refits} refits; the others' "
        f"{len(wired)} brushes were answered in {np.median(wired):.2f} s, and 95% within "
        f"{np.percentile(wired, 95):.2f} s",
    )
    with decoded_serve(store) as (url, server):
        levels = []
        for _ in range(ROUNDS):
            asyncio.run(_come_and_go(url))
            time.sleep(SECONDS_TO_FREE)
            levels.append(gigabytes(server.pid))
    yield Measurement(
        f"Memory after each {VISITS_IN_ROUND} visits",
        ", ".join(f"{level:.3f} GB" for level in levels),
        levels[-1] < (1 + MOST_GROWTH) * levels[1],
    )


def downloads(store):
    """The server's memory while several visitors download every star at once, and afterwards."""
    with chromium() as browser, decoded_serve(store) as (url, server):
        levels = [gigabytes(server.pid)]
        for _ in range(ROUNDS):
            pages = [Dashboard(browser).open(url) for _ in FORMATS]
            for page in pages:
                page.show("Stars", "Table")
            with ExitStack() as waiting:
                for page, label in zip(pages, FORMATS, strict=True):
                    waiting.enter_context(page.page.expect_download(timeout=300_000))
                    page.press(label)
            for page in pages:
                page.close()
            time.sleep(SECONDS_TO_FREE)
            levels.append(gigabytes(server.pid))
        peak = peak_gigabytes(server.pid)
    yield Measurement(
        f"Memory at the start, and after each round of {len(FORMATS)} downloads at once",
        ", ".join(f"{level:.2f} GB" for level in levels) + f"; at most {peak:.2f} GB",
        levels[-1] < (1 + MOST_GROWTH) * levels[2],
    )


def _crowd(browser, url):
    _, page = timed_page(Dashboard, browser, url, quiet=1000)
    _, refitter = timed_page(Dashboard, browser, url, quiet=1000)
    refitter.show("Refit", "Star by star")
    seen, refits, gathered, over = [], 0, Event(), Event()
    with ThreadPoolExecutor(1) as pool:
        others = pool.submit(asyncio.run, _others(url, gathered, over))
        try:
            gathered.wait(300)
            for repeat in range(TIMED_BRUSHES):
                if repeat % 2 == 0:  # a refit is running at every second timed brush
                    refits += 1
                    if refits % 4 == 0:
                        refitter.press("Discard unused")
                    refitter.press("Refit on the selection")
                seen.append(once(page, lambda n=repeat: brush(page, n), quiet=1500))
        finally:
            over.set()
    assert page.problems + refitter.problems == []
    assert not refitter.page.locator(".banner").is_visible()
    for each in (page, refitter):
        each.close()
    return seen, others.result(), refits


async def _others(url, gathered, over):
    visitors = [await WireVisitor.open(url) for _ in range(VISITORS - 1)]
    times, repeats, pauses = [], count(TIMED_BRUSHES), random.Random(0)
    gathered.set()

    async def keep_brushing(visitor):
        while not over.is_set():
            await asyncio.sleep(pauses.uniform(*SECONDS_BETWEEN_BRUSHES))
            start, (left, _, right, top) = time.perf_counter(), box(next(repeats))
            await visitor.brush(CHEMISTRY, left, pauses.uniform(0, 0.1), right, top)
            times.append(time.perf_counter() - start)
        visitor.close()

    await asyncio.gather(*map(keep_brushing, visitors))
    return times


async def _come_and_go(url):
    for repeat in range(VISITS_IN_ROUND):
        visitor = await WireVisitor.open(url)
        await visitor.brush(CHEMISTRY, *box(repeat))
        visitor.close()
