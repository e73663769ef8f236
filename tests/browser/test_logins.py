"""Logging in and out, on real servers of two processes under either command."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
import requests
from bokeh.util.token import generate_jwt_token, generate_session_id
from playwright.sync_api import expect
from tornado.httpclient import HTTPClientError

from decoded_app.notebook import open_view
from decoded_app.state.saved_view import save
from tests.browser.driver import Dashboard, decoded_serve, free_port, panel_command, running
from tests.browser.peers import oauth_provider
from tests.browser.wire import WireVisitor
from tests.cli.processes import assert_all_end

USERS = {name: f"secret of {name}" for name in ("one", "two", "guest", "guessed", "Zoë <b>")}
SECRET = "s" * 32
PROXIED = {"X-Forwarded-For": "192.0.2.7"}


@pytest.fixture(scope="module", params=["decoded", "panel"])
def started(request, small_store, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("logins"), free_port()
    (file := folder / "Users.json").write_text(json.dumps(USERS))
    if request.param == "decoded":
        options = ["--basic-auth", file, "--processes", "2", "--prefix", "team"]
        server = decoded_serve(small_store, *options, TMPDIR=str(folder))
        root, page = "team/", "team/"
    else:
        options = ["--basic-auth", file, "--num-procs", "2", "--cookie-secret", SECRET]
        command = [*panel_command("app", port), *options]
        server = running(command, port, store=small_store, environment={"TMPDIR": str(folder)})
        root, page = "", "app"
    with server as (url, process):
        yield SimpleNamespace(root=url + root, page=url + page, file=file)
        workers = psutil.Process(process.pid).children()
    assert len(workers) == 2
    assert_all_end(workers)
    assert list(folder.glob("decoded-downloads-*/*")) == []


@pytest.fixture
def server(started):
    started.file.write_text(json.dumps(USERS))
    return started


@pytest.fixture(scope="module")
def links(small_store):
    """Two views, as the query of a link and the number of its stars."""
    views = open_view(small_store), open_view(small_store)
    for view, expression in zip(views, ("fe_h > 0", "fe_h < -0.3"), strict=True):
        view.select(expression)
    return [(f"?view={save(view.state).token()}", len(view.table())) for view in views]


def attempt(server, name, password=None, session=requests, **options):
    form = {"username": name, "password": USERS[name] if password is None else password}
    return session.post(server.root + "login", form, allow_redirects=False, **options)


def cookie_of(server, name):
    return "; ".join(map("=".join, attempt(server, name).cookies.items()))


def status(server, cookie):
    return requests.get(server.page, headers={"Cookie": cookie}, allow_redirects=False).status_code


def off_this_thread(coroutine):
    with ThreadPoolExecutor() as pool:  # Playwright holds this thread's event loop
        return pool.submit(asyncio.run, coroutine).result()


def log_in(tab, name, password=None):
    tab.page.get_by_label("Name", exact=True).fill(name)
    tab.page.get_by_label("Password").fill(password or USERS[name])
    tab.press("Log in")
    return tab


def another_tab(visitor):
    return Dashboard(SimpleNamespace(new_context=lambda **_: visitor.page.context))


@pytest.mark.parametrize("content", [None, '{"one": "secret of one",}', "[]", ""])
def test_a_missing_or_broken_file_lets_nobody_in(server, content):
    cookie = cookie_of(server, "one")
    server.file.unlink()
    if content is not None:
        server.file.write_text(content)
    for answer in [
        requests.get(server.page, headers={"Cookie": cookie}),
        requests.get(server.root + "login"),
        attempt(server, "anyone", str(server.file)),
        attempt(server, "one"),
    ]:
        assert answer.status_code == 503 and not answer.cookies
        assert "not set up properly" in answer.text and server.file.name not in answer.text
    server.file.write_text(json.dumps(USERS))
    assert status(server, cookie) == 200


@pytest.mark.parametrize("end", ["logout", "removal", "new password"])
def test_an_ended_login_loses_its_pages_and_its_cookie(server, end):
    ended, other = cookie_of(server, "one"), cookie_of(server, "one" if end == "logout" else "two")

    async def visit():
        # These connect to whichever process is free, and ask for nothing by HTTP first.
        def connect(cookie):
            token = generate_jwt_token(generate_session_id())
            return WireVisitor.open(server.page, token, cookie)

        *pages, bystander = await asyncio.gather(*map(connect, [ended] * 3 + [other]))
        if end == "logout":
            requests.get(server.root + "logout", headers={"Cookie": ended})
        else:
            changed = {"one": "another"} if end == "new password" else {}
            server.file.write_text(json.dumps({"two": USERS["two"]} | changed))
        for page in pages:
            with pytest.raises(ConnectionError):
                await asyncio.wait_for(page._until("nothing says this"), 60)
        with pytest.raises(HTTPClientError, match="403"):
            await connect(ended)
        await bystander.brush(1, -0.5, 0, 0, 0.3)
        bystander.close()

    off_this_thread(visit())
    server.file.write_text(json.dumps(USERS))
    assert [status(server, ended) for _ in range(6)] == [302] * 6


def test_guesses_are_slowed_and_hold_up_nobody_else(server):
    def guess(number):
        return attempt(server, "guessed", str(number), headers=PROXIED)

    known = requests.Session()
    attempt(server, "guessed", session=known)
    answers = [guess(number) for number in range(40)]
    assert [answer.status_code for answer in answers[:5]] == [303] * 5
    refused = [answer for answer in answers if answer.status_code == 429]
    assert len(refused) > 25 and "Try again in" in refused[0].text
    assert "user" in attempt(server, "guessed").cookies
    assert "user" in attempt(server, "two", headers=PROXIED).cookies
    assert "user" in attempt(server, "guessed", session=known, headers=PROXIED).cookies


@pytest.mark.parametrize("link", ["//other.example", "///other.example", "https://other.example"])
def test_a_login_leads_to_no_other_site(server, link):
    assert attempt(server, "one", params={"next": link}).headers["Location"].startswith("./")


def test_each_tab_keeps_its_link_through_a_wrong_password_and_a_logout(browser, server, links):
    first = Dashboard(browser)
    first.page.context.set_extra_http_headers(PROXIED)
    tabs = first, another_tab(first)
    for tab, (link, _) in zip(tabs, links, strict=True):
        tab.page.goto(server.page + link)
    log_in(first, "guest", "a typo")
    expect(first.page.get_by_role("alert")).to_contain_text("do not match")
    for tab, (_, stars) in zip(tabs, links, strict=True):
        log_in(tab, "guest").opened().expect_count(stars)
        expect(tab.page.locator(".header .account")).to_have_text("guest")
    assert first.problems + tabs[1].problems == []

    tabs[1].page.get_by_role("link", name="Log out").click()
    expect(tabs[1].page.get_by_text("You have logged out")).to_be_visible()
    expect(first.page.get_by_label("Password")).to_be_visible()
    log_in(first, "Zoë <b>").opened().expect_count(links[0][1])
    expect(first.page.locator(".header .account")).to_have_text("Zoë <b>")
    first.close()


def test_a_restart_keeps_logins_and_logouts(small_store, tmp_path):
    (file := tmp_path / "users.json").write_text(json.dumps(USERS))
    options = {"PANEL_COOKIE_SECRET": SECRET, "TMPDIR": str(tmp_path)}
    with decoded_serve(small_store, "--basic-auth", file, **options) as (url, _):
        server = SimpleNamespace(root=url, page=url)
        kept, ended = cookie_of(server, "one"), cookie_of(server, "one")
        requests.get(url + "logout", headers={"Cookie": ended})
    with decoded_serve(small_store, "--basic-auth", file, **options) as (url, _):
        server = SimpleNamespace(page=url)
        assert (status(server, kept), status(server, ended)) == (200, 302)
        (folder,) = tmp_path.glob("decoded-logins-*")
        folder.chmod(0o777)
        assert status(server, kept) == 503


def test_an_oauth_logout_ends_every_tab_and_the_old_cookie(browser, small_store, links, tmp_path):
    with (
        oauth_provider() as (provider, environment),
        decoded_serve(
            small_store, "--processes", "2", DECODED_USERS="*", TMPDIR=str(tmp_path), **environment
        ) as (url, _),
    ):
        provider.user, server = "one@team.example", SimpleNamespace(page=url)
        # Two tabs reach the provider before either comes back.
        session = requests.Session()
        begun = [
            session.get(url + "login", params={"next": f"/{link}"}, allow_redirects=False)
            for link, _ in links
        ]
        for answer, (link, _) in zip(begun, links, strict=True):
            assert session.get(answer.headers["Location"]).url == url + link
        assert "state mismatch" in requests.get(begun[0].headers["Location"]).text
        assert requests.get(url + "login?next=///x", allow_redirects=False).status_code == 400

        first = Dashboard(browser).open(url + links[0][0])
        expect(first.page.locator(".header .account")).to_have_text(provider.user)
        cookie = "; ".join(f"{c['name']}={c['value']}" for c in first.page.context.cookies())
        assert status(server, cookie) == 200
        another_tab(first).page.goto(url + "logout")
        expect(first.page.get_by_text("You have logged out")).to_be_visible()
        assert status(server, cookie) == 302
        first.page.get_by_role("link", name="Log in again").click()
        first.opened().expect_count(links[0][1])
        first.close()


def test_the_header_shows_every_tab_beside_a_long_name(browser, server):
    name = "a.very.long.name@observatory.example"
    server.file.write_text(json.dumps({name: "secret"}))
    page = Dashboard(browser, {"width": 1024, "height": 768}).log_in(server.page, name, "secret")
    for width in (1024, 1280):
        page.page.set_viewport_size({"width": width, "height": 768})
        page.settle()
        assert page.page.locator("nav").evaluate("nav => nav.scrollWidth <= nav.clientWidth")
        for text in ("Synthetic data", "Log out"):
            expect(page.page.get_by_text(text, exact=True)).to_be_in_viewport(ratio=1)
    page.close()


def test_a_download_reaches_its_owner_through_any_process(browser, server, tmp_path):
    page = Dashboard(browser).log_in(server.page, "one", USERS["one"])
    assert "format" in json.loads(page.download("Save view", tmp_path).read_bytes())
    page.page.evaluate("window.asked = []")
    page.page.evaluate(
        "() => { HTMLAnchorElement.prototype.click = function () { asked.push(this.href) } }"
    )
    for _ in range(6):
        page.press("Save view")
    page.page.wait_for_function("asked.length === 6")
    cookies = {cookie["name"]: cookie["value"] for cookie in page.page.context.cookies()}
    for address in page.page.evaluate("asked")[1:]:  # the first is left for the server's exit
        assert requests.get(address, headers=PROXIED).status_code == 403
        assert "format" in requests.get(address, cookies=cookies).json()
    page.close()
