"""Runs JupyterLab on loopback, and works a notebook with the mouse. The benchmarks use it too."""

import json
import secrets
import sys
from contextlib import contextmanager
from pathlib import Path

from jupyterlab.commands import get_app_dir
from playwright.sync_api import expect

from tests.browser.driver import Plots, free_port, running

# Nothing is asked of another host: no news, no updates and no list of extensions.
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/extensionmanager-extension/plugin": {"enabled": False},
}


@contextmanager
def jupyter_lab(folder):
    """Yields a function that gives the address of a notebook in `folder`."""
    home, port, token = folder / ".jupyter", free_port(), secrets.token_hex()
    for name, values in SETTINGS.items():
        path = home / "lab/user-settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", *OFFLINE]
    command += ["--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"]
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = dict.fromkeys(folders, str(home)) | {"JUPYTER_TOKEN": token}
    environment["JUPYTER_PATH"] = str(Path(get_app_dir()).parent)  # the widgets' extensions
    with running(command, port, cwd=folder, environment=environment) as (url, _):
        yield lambda name: f"{url}lab/tree/{name}?token={token}"


class Notebook(Plots):
    """A notebook in JupyterLab. Its plots are those of the last linked views."""

    def _note_console(self, message):
        # JupyterLab has warnings of its own, for example of slow extensions.
        if "/lab/" not in message.location["url"] and "404" not in message.text:
            super()._note_console(message)

    def open(self, url):
        self.page.goto(url)
        expect(self.page.get_by_text("(ipykernel) | Idle")).to_be_visible()
        return self

    def run(self, number, source=None):
        """Run a code cell, counted from 0, and return its output once it has finished."""
        cell = self.page.locator(".jp-CodeCell").nth(number)
        prompt = cell.locator(".jp-InputPrompt")
        cell.scroll_into_view_if_needed()
        before = prompt.inner_text()
        if source:
            cell.locator(".cm-content").fill(source)
        prompt.click()
        self.page.keyboard.press("Control+Enter")
        self.page.wait_for_function(
            "([el, before]) => el.innerText !== before && /\\d/.test(el.innerText)",
            arg=[prompt.element_handle(), before],
            timeout=120_000,
        )
        expect(cell.locator('[data-mime-type="application/vnd.jupyter.error"]')).to_have_count(0)
        return cell.locator(".jp-OutputArea")

    @property
    def iframe(self):
        return self.page.get_by_title("Linked views").last

    @property
    def views(self):
        return self.iframe.content_frame

    def pixel(self, view, x, y):
        self.iframe.scroll_into_view_if_needed()
        frame = self.iframe.element_handle().content_frame()
        code = "(place) => window.Bokeh && plots()[place[0]] && pixel(...place)"
        left, top = frame.wait_for_function(code, arg=[view, float(x), float(y)]).json_value()
        box = self.iframe.bounding_box()
        return box["x"] + left, box["y"] + top
