"""Runs a server on loopback and works its page with the mouse. The benchmarks use it too."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from playwright.sync_api import expect, sync_playwright

from decoded_app.state.pages import PAGES, section_of

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
LAPTOP = {"width": 1366, "height": 768}

expect.set_options(timeout=60_000)

# Plots are numbered as they are read: left to right, then down.
HELPERS = """
window.WebSocket = class extends WebSocket {
  constructor(...address) {
    super(...address)
    this.addEventListener("message", ({ data }) =>
      dispatchEvent(new CustomEvent("servermessage", { detail: data })))
  }
}
window.plots = () => [...Bokeh.index.query((view) => ["Plot", "Figure"].includes(view.model.type))]
  .map((view) => [view, view.canvas_view.el.getBoundingClientRect()])
  .filter(([, box]) => box.width > 0)
  .sort(([, a], [, b]) => Math.round((a.top - b.top) / 50) || a.left - b.left)
  .map(([view]) => view)
window.glyphs = (place, name) => plots()[place].model.renderers
  .find((renderer) => renderer.name === name && renderer.visible)?.data_source.data ?? {}
// A linked view draws a logarithmic axis as its log10, on a linear scale.
window.isLog10 = (place, side) => plots()[place].model[`${side}_range`].tags.includes("log10")
window.undrawn = (place, side, value) => (isLog10(place, side) ? 10 ** value : value)
window.pixel = (place, x, y) => {
  const view = plots()[place], box = view.canvas_view.el.getBoundingClientRect()
  const along = (side, value) =>
    view.frame[`${side}_scale`].compute(isLog10(place, side) ? Math.log10(value) : value)
  return [box.left + along("x", x), box.top + along("y", y)]
}
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def panel_command(app, port):
    return [BIN / "panel", "serve", app, "--address", "127.0.0.1", "--port", str(port)]


@contextmanager
def running(command, port, *, store=None, cwd=ROOT, environment=None):
    """Yields the server's address and process, and fails if it logged a traceback."""
    environment = os.environ | {"DECODED_STORE": str(store or "")} | (environment or {})
    with TemporaryFile("w+") as log:
        server = subprocess.Popen(command, cwd=cwd, env=environment, stdout=log, stderr=log)

        def logged():
            log.seek(0)
            return log.read()

        try:
            deadline = time.monotonic() + 600
            while not is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, logged()
                time.sleep(0.1)
            yield f"http://localhost:{port}/", server
        finally:
            server.terminate()
            server.wait(30)
        assert "Traceback" not in logged(), logged()


@contextmanager
def serving(store, app="app"):
    port = free_port()
    with running(panel_command(app, port), port, store=store) as (url, _):
        yield url


def decoded_serve(store, *options, port=None, **environment):
    port = port or free_port()
    command = [BIN / "decoded", "serve", store, "--port", str(port), *options]
    return running(command, port, environment=environment)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def chromium():
    """The system's Chromium if there is one, else Playwright's own."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic", "--disable-gpu"]
        )
        yield browser
        browser.close()


class Plots:
    """Any page with six Bokeh plots."""

    def __init__(self, browser, size=LAPTOP):
        self.page = page = browser.new_context(viewport=size).new_page()
        self.problems = []
        page.add_init_script(HELPERS)
        page.on("pageerror", lambda error: self.problems.append(error.stack or str(error)))
        page.on("console", self._note_console)
        page.on("request", self._note_request)

    def _note_console(self, message):
        if message.type in ("error", "warning"):
            self.problems.append(message.text)

    def _note_request(self, request):
        if request.url.startswith("http") and "//localhost:" not in request.url:
            self.problems.append(f"request to another host: {request.url}")

    def until(self, check):
        """Repeat `check`, which asserts, until it passes."""
        deadline = time.monotonic() + 30
        while True:
            try:
                return check()
            except AssertionError:
                if time.monotonic() > deadline:
                    raise
                self.page.wait_for_timeout(100)

    def close(self):
        self.page.context.close()

    def pixel(self, view, x, y):
        """Waits for the plot to be laid out."""
        code = "(place) => { const at = plots()[place[0]] && pixel(...place)\n"
        code += "return at?.every(Number.isFinite) && at }"
        return self.page.wait_for_function(code, arg=[view, float(x), float(y)]).json_value()

    def drag(self, view, *points, steps=4):
        """Press at the first point and release at the last; all in the axes' own values."""
        first, *others = (self.pixel(view, *point) for point in points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*point, steps=steps)
        self.page.mouse.up()

    def limits(self, view):
        code = """(n) => plots()[n] && ["x", "y"].map((side) => ["start", "end"]
            .map((end) => undrawn(n, side, plots()[n].model[`${side}_range`][end])))"""
        return self.page.wait_for_function(code, arg=view).json_value()


class Dashboard(Plots):
    def open(self, url):
        self.page.goto(url)
        return self.opened()

    def log_in(self, url, name, password):
        self.page.goto(url)
        self.page.get_by_label("Name", exact=True).fill(name)
        self.page.get_by_label("Password").fill(password)
        self.press("Log in")
        return self.opened()

    def opened(self):
        expect(self.count).to_be_visible()
        self.page.wait_for_function("Bokeh.index.roots[0].is_idle")
        self.settle()
        return self

    def settle(self, quiet=400):
        """Wait until the server has sent nothing for a while."""
        self.page.evaluate(
            """quiet => new Promise((resolve) => {
                const done = () => { removeEventListener("servermessage", restart); resolve() }
                let timer = setTimeout(done, quiet)
                const restart = () => { clearTimeout(timer); timer = setTimeout(done, quiet) }
                addEventListener("servermessage", restart)
            })""",
            quiet,
        )

    def set_drag(self, drag):
        self.press(drag)
        button = self.page.get_by_role("button", name=drag, exact=True)
        expect(button).to_have_attribute("aria-pressed", "true")
        code = "tool => [...Bokeh.documents[0].all_models].some(({ data }) => data?.drag === tool)"
        self.page.wait_for_function(code, arg=drag.lower())

    def open_section(self, label):
        tab = self.page.locator(".header nav").get_by_text(label, exact=True)
        if tab.get_attribute("aria-pressed") == "false":
            tab.click()
        expect(tab).to_have_attribute("aria-pressed", "true")

    def show(self, page, figure):
        """Open a figure and wait until it, or the reason why there is none, is shown."""
        key = next(key for key, other in PAGES.items() if other.label == page)
        self.open_section(section_of(key).label)
        tab = self.page.locator(f".pages [data-page={key}]")
        tab.click()
        expect(tab).to_have_attribute("aria-pressed", "true")
        button = self.page.locator(".figures").get_by_text(figure, exact=True)
        button.click()
        expect(button).to_have_attribute("aria-pressed", "true")
        expect(self.page.locator(".chart:not(.busy)")).to_be_visible()

    def select(self, expression):
        self.page.get_by_label("Filter").fill(expression)
        self.page.keyboard.press("Enter")

    def name_selection(self, name):
        self.page.get_by_label("Name the selection").fill(name)
        self.page.keyboard.press("Enter")
        expect(self.page.locator(".subset .label").get_by_text(name, exact=True)).to_be_visible()

    def download(self, label, folder):
        with self.page.expect_download(timeout=120_000) as started:
            self.press(label)
        started.value.save_as(path := folder / started.value.suggested_filename)
        return path

    def link(self):
        """The address, once it has caught up with the view."""
        self.settle(800)
        return self.page.url

    @property
    def caption(self):
        return self.page.locator(".figure-caption")

    def view(self, place):
        return self.page.locator(f".view{place}")

    def press(self, label):
        self.page.get_by_role("button", name=label, exact=True).click()

    def choose(self, label, option):
        field = self.field(label)
        if field.get_attribute("data-column") is None:
            field.select_option(label=option)
        else:
            self.pick_column(field, option)

    def pick_column(self, button, words):
        """Open the column picker with a button, and take the best match for a name or words."""
        button.click()
        self.page.get_by_label("Search columns").fill(words)
        self.page.keyboard.press("Enter")

    def field(self, label):
        return self.page.locator(".controls:visible").get_by_label(label, exact=True)

    def enter(self, label, text):
        self.field(label).fill(text)
        self.field(label).press("Enter")

    def toggle(self, label):
        self.page.get_by_text(label, exact=True).click()

    def set_axis(self, view, side, column):
        button = self.view(view).get_by_label(f"{side} axis", exact=True)
        button.click()
        self.page.locator(f'.column-menu .option[data-key="{column}"]').click()
        expect(button).to_have_attribute("data-column", column)

    def download_view(self, view, label, folder):
        self.view(view).get_by_label("Download this view").click()
        return self.download(label, folder)

    def answered(self):
        """Wait until the linked views show every step of the last gesture."""
        expect(self.page.locator(".views[aria-busy=true]")).to_have_count(0)

    def outline(self, view):
        """The corners of the box or lasso in a linked view, in the axes' own values."""
        self.answered()
        code = """(brush, view) => {
            const { width, height } = brush.getBoundingClientRect()
            const shape = brush.querySelector("polygon")
            const value = (side, share) => {
                const { start, end } = plots()[view].model[`${side}_range`]
                return Number(undrawn(view, side, start + share * (end - start)).toPrecision(9))
            }
            return shape.getAttribute("points").split(" ").map((point) => point.split(","))
                .map(([x, y]) => [value("x", x / width), value("y", 1 - y / height)])
        }"""
        return self.view(view).locator(".brush").evaluate(code, view)

    @property
    def count(self):
        return self.page.locator(".counts b")

    def expect_count(self, stars):
        expect(self.count).to_have_text(f"{stars:,}")

    def column(self, view, glyph, name):
        """The numbers that the browser holds for one layer of a plot, once that is laid out."""
        code = """([view, glyph, name]) => {
            if (!plots()[view]) return false
            const column = glyphs(view, glyph)[name] ?? []
            return Array.from(["map", "image"].includes(glyph) ? column[0] ?? [] : column)
        }"""
        return self.page.wait_for_function(code, arg=[view, glyph, name]).json_value()

    def hover(self, view, x, y):
        self.page.mouse.move(*self.pixel(view, x, y), steps=2)
        return self.page.locator(".bk-tooltip-content:visible, .tooltip:visible")
