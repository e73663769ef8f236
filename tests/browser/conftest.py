import pandas as pd
import pytest

from tests.browser.driver import Dashboard, chromium, serving


@pytest.fixture(scope="module")
def browser():
    """Playwright holds this thread's event loop, which other modules' tests need."""
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def small_server(small_store):
    with serving(small_store) as url:
        yield url


@pytest.fixture(scope="session")
def giants_server(giants_store):
    with serving(giants_store) as url:
        yield url


@pytest.fixture
def visit(browser):
    """Opens a dashboard as a new visitor. A console error or an outside request fails the test."""
    visitors = []

    def visit(url):
        visitors.append(Dashboard(browser))
        return visitors[-1].open(url)

    yield visit
    for visitor in visitors:
        visitor.close()
        assert visitor.problems == []


@pytest.fixture(scope="session")
def table():
    """A store's stars at one M, read with pandas alone."""

    def table(store, n_channels=4):
        files = "stars.parquet", f"channels_{n_channels}.parquet"
        stars = pd.concat([pd.read_parquet(store / name) for name in files], axis=1)
        return stars.assign(mg_fe=stars.mg_h - stars.fe_h)

    return table
