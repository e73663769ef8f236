"""Real servers on loopback, visited in Chromium."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import requests
from bokeh.util.token import generate_jwt_token, generate_session_id
from playwright.sync_api import expect
from tornado.httpclient import HTTPClientError

from tests.browser.driver import Dashboard, decoded_serve, free_port, is_listening, serving
from tests.browser.peers import nginx, oauth_provider
from tests.browser.wire import WireVisitor


def test_a_login_behind_nginx_under_a_prefix(browser, small_store, table, passwords, tmp_path):
    outer, inner, stars = free_port(), free_port(), table(small_store).query("chi2_red < 5")
    options = ["--basic-auth", passwords, "--prefix", "abundances", "--processes", "2"]
    options += ["--allow-websocket-origin", f"localhost:{outer}"]
    with (
        decoded_serve(small_store, *options, port=inner) as (direct, server),
        nginx(tmp_path, outer, inner) as url,
    ):
        assert requests.get(direct + "health").text == "ok"
        without_login = WireVisitor.open(url, generate_jwt_token(generate_session_id()))
        with ThreadPoolExecutor() as pool, pytest.raises(HTTPClientError, match="403"):
            pool.submit(asyncio.run, without_login).result()

        page = Dashboard(browser)
        page.page.goto(url)
        page.page.get_by_label("Name").fill("one")
        page.page.get_by_label("Password").fill("second secret")
        page.press("Log in")
        expect(page.page.get_by_role("alert")).to_contain_text("do not match")
        page.log_in(url, "one", "first secret")
        page.show("Stars", "Table")
        some = stars.dropna(subset="gaia_id").head(1000)  # nearly as long as a link gets
        page.page.get_by_label("Ids", exact=True).fill(" ".join(some.gaia_id))
        page.press("Select these ids")
        page.expect_count(len(some))
        assert list(pd.read_parquet(page.download("Parquet", tmp_path)).star_id) == [*some.star_id]

        link = page.link()
        assert len(link) > 4500
        colleague = Dashboard(browser).log_in(link, "two", "second secret")
        colleague.expect_count(len(some))
        colleague.page.goto(url + "logout")
        colleague.page.get_by_text("Log in again").click()
        expect(colleague.page.get_by_label("Password")).to_be_visible()
        assert page.problems + colleague.problems == []
        page.page.goto("about:blank")

        server.terminate()
        assert server.wait(30) == 0
        page.until(lambda: np.testing.assert_(not is_listening(inner), "a worker is left"))


def test_oauth_admits_only_listed_users(browser, small_store):
    server = partial(decoded_serve, small_store, "--prefix", "/team")
    with (
        oauth_provider() as (provider, environment),
        server(DECODED_USERS="one@team.example", **environment) as (url, _),
    ):
        url, provider.user = f"{url}team/", "one@team.example"
        member = Dashboard(browser).open(url)
        provider.user = "<b>other</b>@elsewhere.example"
        stranger = Dashboard(browser)
        stranger.page.goto(url)
        expect(stranger.page.get_by_role("alert")).to_contain_text(
            f"as {provider.user}, who is not"
        )
        assert member.problems + stranger.problems == []
        member.close()


def test_panel_serve_turns_away_other_machines(browser, small_store):
    with serving(small_store) as url:
        page = Dashboard(browser)
        page.page.context.set_extra_http_headers({"X-Forwarded-For": "192.0.2.7"})
        page.page.goto(url)
        expect(page.page.get_by_role("alert")).to_contain_text(
            "only to the machine that it runs on"
        )
        assert page.page.evaluate("plots().length") == 0 and page.problems == []


def test_a_page_outlives_its_store_and_its_server(browser, small_store, table, tmp_path):
    stars, port = table(small_store).query("chi2_red < 5").dropna(subset="gaia_id"), free_port()
    store = shutil.copytree(small_store, tmp_path / "store")
    with decoded_serve(store, port=port) as (url, _):
        page = Dashboard(browser).open(url)
        store.rename(tmp_path / "earlier")
        page.press("3")
        page.press("4")
        page.show("Stars", "Table")
        page.page.get_by_label("Ids", exact=True).fill(" ".join(stars.gaia_id))
        page.press("Select these ids")
        page.select("R > 9")
        page.expect_count(outer := (stars.R > 9).sum())
        expect(page.page.locator(".banner")).to_contain_text("no room for the selection")
        page.link()
    expect(page.page.locator(".toast")).to_contain_text("connection was lost")
    with decoded_serve(tmp_path / "earlier", port=port):
        expect(page.page.locator(".toast")).to_be_hidden()
        expect(page.caption).to_contain_text(f"The {outer:,} stars")
        expect(page.page.locator(".brushes button")).to_have_count(2)
        page.close()
