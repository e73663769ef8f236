"""Each action of the workbench, and each figure, on its first use in a fresh server."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect

from benchmarks.memory import peak_gigabytes
from benchmarks.stopwatch import CHEMISTRY, once, timed_page
from benchmarks.timing import Measurement, timed
from decoded_app.figures.gallery import PAGE_FIGURES
from decoded_app.state.pages import PAGES, section_of
from nmf_core import open_store
from tests.browser.driver import Dashboard, chromium, decoded_serve

MOST_GIGABYTES = 3


def run(store):
    stars = open_store(store).stars
    # Not the default, which would change nothing; and so that groups have stars to show.
    k = min(1499, len(stars) // 100)
    stars = stars.dropna(subset="gaia_id").head(1000).copy()
    with (
        TemporaryDirectory() as folder,
        chromium() as browser,
        decoded_serve(store) as (url, server),
    ):
        taken, page = timed_page(Dashboard, browser, url, quiet=1000)
        yield Measurement("The first visit", f"{taken:.2f} s")
        for work, taken in _workbench(page, stars, k, Path(folder)):
            yield Measurement(work, f"{taken:.2f} s")
        taken, colleague = timed_page(Dashboard, browser, page.link(), quiet=1000)
        yield Measurement("Opening a link", f"{taken:.2f} s")
        colleague.close()
        once(page, lambda: page.press("Clear selection"))
        once(page, lambda: page.select("fe_h > -0.9"))
        for key in (key for key in PAGES if key in PAGE_FIGURES):
            times = "; ".join(_figures(page, key))
            yield Measurement(f"Opening each figure of {PAGES[key].label}", times)
        page.show("Refit", "Star by star")
        taken = once(page, lambda: page.press("Refit on the selection"))
        yield Measurement("A refit", f"{taken:.2f} s")
        peak = peak_gigabytes(server.pid)
        yield Measurement("The server's peak memory", f"{peak:.2f} GB", peak < MOST_GIGABYTES)
        assert page.problems == []
        page.close()


def _open_page(page, key):
    """A section opens on one of its pages, which may be this one."""
    page.open_section(section_of(key).label)
    page.settle()
    tab = page.page.locator(f".pages [data-page={key}]")
    if tab.get_attribute("aria-pressed") != "true":
        tab.click()


def _figures(page, key):
    first, *others = PAGE_FIGURES[key]
    yield f"{first.title} {once(page, lambda: _open_page(page, key)):.2f} s"
    for figure in others:
        button = page.page.locator(".figures").get_by_text(figure.title, exact=True)
        yield f"{figure.title} {once(page, button.click):.2f} s"


def _workbench(page, stars, k, folder):
    def find_groups():
        page.enter("Groups, k", str(k))
        expect(page.page.get_by_text(f"{k:,} groups;")).to_be_visible()

    def open_star():
        page.page.locator(".listing:visible tbody tr").first.click()
        expect(page.page.locator(".star h2:visible")).to_be_visible()

    def paste():
        page.page.get_by_label("Ids", exact=True).fill("\n".join(stars["gaia_id"]))
        page.press("Select these ids")

    def act(work, gesture):
        return work, once(page, gesture)

    def download(work, label):
        return work, timed(lambda: page.download(label, folder))[0]

    page.set_drag("Lasso")
    corners = (-0.9, 0.15), (-0.4, 0.15), (-0.3, 0.3), (-0.6, 0.4), (-0.9, 0.35)
    yield act("A lasso", lambda: page.drag(CHEMISTRY, *corners))
    yield act("A typed filter", lambda: page.select("fe_h < -0.6 and abs(z) < 1"))
    yield "Naming a subset", timed(lambda: page.name_selection("poor"))[0]
    yield act("Overlaying it", lambda: page.press("Overlay poor"))
    yield act("Inverting", lambda: page.press("Invert"))
    yield act("Undoing", lambda: page.press("Undo"))
    page.select("light = mg_h - al_h")
    yield act("A derived column as an axis", lambda: page.set_axis(0, "y", "=mg_h - al_h"))
    yield act(f"Group medians, k = {k}", find_groups)
    yield act("The table beside the views", lambda: page.press("Table panel"))
    for work, label in (("A view as PDF", "PDF"), ("A script", "Script")):
        yield work, timed(partial(page.download_view, 0, label, folder))[0]
    yield download("Saving the view", "Save view")
    page.press("Table panel")
    yield act("The table", lambda: _open_page(page, "stars"))
    table = page.page.locator(".listing:visible")
    yield act("Sorting it", table.locator("th button.sort", has_text="Reduced χ²").click)
    yield "One star", timed(open_star)[0]
    for label in ("Parquet", "FITS", "ECSV"):
        yield download(f"{page.count.inner_text()} stars as {label}", label)
    yield act("Comparing", lambda: _open_page(page, "compare"))
    page.show("Stars", "Table")
    yield act("1,000 pasted ids", paste)
    once(page, lambda: page.press("Undo"))
    page.show("Your stars", "Over the disc")
    stars.filter(regex="_h$").to_csv(own := folder / "own.csv", index=False)
    yield act(
        "1,000 uploaded stars",
        lambda: page.page.get_by_label("Upload a table").set_input_files(own),
    )
