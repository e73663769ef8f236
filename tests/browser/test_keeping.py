"""What a tab keeps through reloads, lost connections and quick clicks, and what stays private."""

import json
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from decoded_app.state.saved_view import SavedView
from tests.browser.driver import Dashboard

BOKEH_LIMIT = 20 * 2**20
KEPT = """async () => {
  const done = (request) => new Promise((resolve) => {
    request.onsuccess = () => resolve(request.result)
  })
  const database = await done(indexedDB.open("decoded-abundances"))
  return done(database.transaction("views").objectStore("views").count())
}"""
DISCONNECT = "() => sockets.at(-1).close()"
SOCKETS = """window.sockets = []
window.WebSocket = class extends WebSocket {
  constructor(...given) { super(...given); sockets.push(this) }
}"""


def linked(page):
    return SavedView.from_token(parse_qs(urlsplit(page.link()).query)["view"][0])


def subsets(page):
    return page.page.locator(".subset .label")


def test_an_upload_stays_with_its_owner(visit, small_server, small_store, table, tmp_path):
    own = tmp_path / "unpublished.csv"
    table(small_store).filter(regex="_h$").dropna().head(3).round(3).to_csv(own, index=False)
    page = visit(small_server)
    page.show("Your stars", "Over the disc")
    page.page.get_by_label("Upload a table").set_input_files(own)
    expect(page.caption).to_contain_text(own.name)
    page.page.wait_for_function("history.state?.kept")
    assert (linked(page).upload, linked(page).upload_withheld) == (None, True)
    assert json.loads(page.download("Save view", tmp_path).read_bytes())["upload"] is None
    expect(page.page.locator(".banner")).to_contain_text("not in this file")
    whole = page.download("Save view with my upload", tmp_path)

    colleague = visit(page.link())
    expect(colleague.page.locator(".banner")).to_contain_text("which it does not include")
    expect(colleague.page.get_by_text(own.name)).to_have_count(0)
    colleague.page.get_by_label("Open view").set_input_files(whole)
    expect(colleague.caption).to_contain_text(own.name)

    released = SavedView.from_file(whole.read_bytes()).model_copy(update={"format_version": 1})
    colleague.open(f"{small_server}app?view={released.token()}")
    expect(colleague.caption).to_contain_text(own.name)
    colleague.page.wait_for_function("history.state?.kept")
    assert linked(colleague).upload is None

    for _ in range(2):
        page.page.reload()
        expect(page.opened().caption).to_contain_text(own.name)
    page.press(f"Remove {own.name}")
    page.until(lambda: np.testing.assert_equal(page.page.evaluate(KEPT), 0))


def test_a_view_above_bokehs_limit_survives(browser, small_server, small_store, table, tmp_path):
    stars = table(small_store).query("chi2_red < 5").dropna(subset="gaia_id").head(50)
    ids = [*stars.gaia_id, *map(str, range(4 * 10**18, 4 * 10**18 + 99_950))]
    page, sizes, loads = Dashboard(browser), [], []

    def measure(socket):
        for direction in ("framesent", "framereceived"):
            socket.on(direction, lambda frame: sizes.append(len(frame)))

    page.page.on("websocket", measure)
    page.open(small_server).show("Stars", "Table")
    view = json.loads(page.download("Save view", tmp_path).read_bytes())
    selection, names = {"kind": "ids", "ids": ids}, [f"list{n}" for n in range(10)]
    view["subsets"] = [{"name": name, "selection": selection} for name in names]
    view["parts"] = [{"label": "pasted", "selection": selection}]
    (large := tmp_path / "large.json").write_text(json.dumps(view))
    page.page.get_by_label("Open view").set_input_files(large)
    page.page.wait_for_function("history.state?.kept", timeout=120_000)

    page.page.on("load", loads.append)
    page.page.reload()
    expect(subsets(page)).to_have_text(names, timeout=120_000)
    page.expect_count(50)
    page.press("Undo")
    saved = page.download("Save view", tmp_path).read_bytes()
    assert len(saved) > BOKEH_LIMIT > max(sizes)
    defaults = {"overlaid": False, "colour": 0}
    assert json.loads(saved)["subsets"] == [subset | defaults for subset in view["subsets"]]

    paste = page.page.get_by_label("Ids", exact=True)
    paste.evaluate("(box) => { box.value = '1234567 '.repeat(5e5 + 1) }")
    page.press("Select these ids")
    assert "the limit" in paste.evaluate("(box) => box.validationMessage")
    assert (len(loads), page.problems) == (1, [])
    page.close()


def test_a_tab_stops_reloading(browser, small_server):
    page = Dashboard(browser)
    page.page.add_init_script(SOCKETS)
    page.open(small_server)
    for _ in range(3):
        with page.page.expect_event("load", timeout=60_000):
            page.page.evaluate(DISCONNECT)
        page.opened()
    page.page.evaluate(DISCONNECT)
    expect(page.page.locator(".toast")).to_contain_text("keeps being lost")
    with page.page.expect_event("load", timeout=60_000):
        page.press("Try again")
    page.opened().close()


@pytest.fixture
def three_subsets(visit, small_server):
    page = visit(small_server)
    for count, (name, text) in enumerate({"a": "R > 7", "b": "z > 0", "c": "f3 > 0.2"}.items(), 1):
        page.select(text)
        expect(page.page.locator(".brushes button")).to_have_count(count)
        page.name_selection(name)
    return page


def test_quick_clicks_remove_what_was_clicked(three_subsets):
    page = three_subsets
    click_two = "(buttons) => buttons.slice(0, 2).forEach((button) => button.click())"
    page.page.locator(".brushes button").evaluate_all(click_two)
    expect(page.page.locator(".brushes button")).to_have_text(["f3 > 0.2 at M=4"])
    page.page.locator("[data-action='remove subset']").evaluate_all(click_two)
    expect(subsets(page)).to_have_text(["c"])
    page.press("Undo")
    expect(subsets(page)).to_have_text(["b", "c"])

    page.page.get_by_label("Remove b").hover()
    for click_count in (1, 2):  # a double click, between whose halves the list moves up
        page.page.mouse.down(click_count=click_count)
        page.page.mouse.up(click_count=click_count)
        expect(subsets(page)).to_have_text(["c"])
    page.settle()
    expect(subsets(page)).to_have_text(["c"])


def test_undo_after_a_reload_keeps_the_subsets(three_subsets):
    page = three_subsets
    page.select("group != 3")  # such a view is opened after the page is built
    page.until(lambda: np.testing.assert_equal(len(linked(page).parts), 4))
    page.page.reload()
    expect(subsets(page)).to_have_count(3)
    page.press("Undo")
    page.press("Clear selection")
    expect(page.page.locator(".brushes button")).to_have_count(0)
    expect(subsets(page)).to_have_text(["a", "b", "c"])
