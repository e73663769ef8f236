import os
from types import SimpleNamespace

import numpy as np
import panel as pn
import pytest
from tornado.httputil import HTTPHeaders

from decoded_app.cli import main
from decoded_app.dataset import Dataset
from decoded_app.explore.painting import Painter
from decoded_app.limiter import Limiter
from decoded_app.server.access import allows_origin, refusal
from decoded_app.server.application import Health
from nmf_core import InputError, open_store
from nmf_core.selection import Expression, Scope, where
from nmf_core.trust import Recipe, fraction_errors, recipe_settings

OAUTH = {"PANEL_OAUTH_PROVIDER": "github", "PANEL_OAUTH_KEY": "k", "PANEL_OAUTH_SECRET": "s"}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """`decoded serve` writes to it."""
    monkeypatch.setattr("os.environ", copied := dict(os.environ))
    yield copied
    pn.config.basic_auth = None


def admitted(address, user=None, **headers):
    return refusal(request_from(address, **headers), user) is None


def request_from(address, host_name="localhost", **headers):
    return SimpleNamespace(remote_ip=address, host_name=host_name, headers=HTTPHeaders(headers))


def test_a_proxy_that_adds_no_header_is_known_by_its_name(environment):
    assert admitted("::1", host_name="[::1]")
    assert not admitted("127.0.0.1", host_name="team.example")
    local = request_from("127.0.0.1")
    assert allows_origin(local, "http://localhost:8000")
    assert not allows_origin(local, "https://team.example")
    environment["DECODED_PUBLIC"] = "1"
    assert allows_origin(local, "https://team.example")


def test_without_a_login_only_this_machine_is_admitted(environment):
    assert all(map(admitted, ["127.0.0.1", "::1", "::ffff:127.0.0.1"]))
    assert not any(map(admitted, ["192.0.2.7", "2001:db8::7", "::ffff:192.0.2.7", ""]))
    assert not admitted("192.0.2.7", "one")
    assert not admitted("127.0.0.1", **{"x-forwarded-for": "127.0.0.1"})
    environment["DECODED_PUBLIC"] = "0"
    assert not admitted("192.0.2.7")
    environment["DECODED_PUBLIC"] = "1"
    assert admitted("192.0.2.7")


def test_a_login_admits_its_users_whatever_their_names(environment, passwords):
    pn.config.basic_auth = str(passwords)
    assert [admitted("192.0.2.7", user) for user in ("one", "guest", None)] == [True, True, False]
    pn.config.basic_auth = None
    environment |= OAUTH | {"DECODED_USERS": "One, two"}
    assert [admitted("192.0.2.7", user) for user in ("one", "three")] == [True, False]


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        (["--address", "0.0.0.0"], {}, "--public"),
        (["--address", ""], {}, "any address"),
        ([], {"DECODED_ADDRESS": "0.0.0.0"}, "--public"),
        (["--allow-websocket-origin", "team.example"], {}, "reach the stars at team.example"),
        (["--allow-websocket-origin", "https://team.example"], {}, "an origin is a host"),
        (["--basic-auth", "missing.json"], {}, "cannot be read"),
        (["--basic-auth", "empty.json"], {}, "no empty password"),
        (["--basic-auth", "Users.json"], {"PANEL_COOKIE_SECRET": "secret"}, "32 characters"),
        ([], OAUTH, "DECODED_USERS"),
        ([], OAUTH | {"PANEL_BASIC_AUTH": "Users.json"}, "not both"),
        (["--prefix", "a b"], {}, "a prefix is a path"),
        (["--processes", "0"], {}, "1 to 64"),
    ],
)
def test_an_unsafe_or_mistaken_server_does_not_start(
    environment, passwords, monkeypatch, capsys, options, variables, cause
):
    monkeypatch.chdir(passwords.parent)
    passwords.with_name("empty.json").write_text('{"one": ""}')
    environment |= variables
    assert main(["serve", "no-store", *options]) == 1
    assert cause in capsys.readouterr().err


def test_health_fails_when_the_page_cannot_be_drawn(small_store, monkeypatch):
    dataset = Dataset(open_store(small_store))
    assert Health(dataset).is_good()
    monkeypatch.delattr(Painter, "paint")
    assert not Health(dataset).is_good()


def test_waiting_for_a_turn_can_be_cancelled():
    limiter = Limiter(1, 100)
    with limiter.reserve(1, give_up), pytest.raises(InterruptedError), limiter.reserve(1, give_up):
        pass
    with limiter.reserve(1, give_up):
        pass


def test_work_shares_a_turn_only_within_the_limit_on_stars():
    limiter = Limiter(4, 100)
    refused = pytest.raises(InterruptedError, match="Waiting")
    with (
        limiter.reserve(60, give_up),
        limiter.reserve(40, give_up),
        refused,
        limiter.reserve(1, give_up),
    ):
        pass
    with limiter.reserve(1000, give_up):
        pass


def test_a_paused_background_bootstrap_holds_up_nobody(small_store):
    dataset = Dataset(open_store(small_store))

    def unless_waiting(stage, done, total):
        assert "Waiting" not in stage

    with dataset.reserve("background", len(dataset), give_up):
        assert dataset.bands(2, unless_waiting).stars > 5000
        assert dataset.refit(Recipe(n_channels=2), unless_waiting).summary.stars > 5000


def test_the_slow_solver_is_refused_on_too_many_stars(small_store, monkeypatch):
    monkeypatch.setattr("decoded_app.dataset._MANY_STARS", 1000)
    dataset, slow = Dataset(open_store(small_store)), Recipe(solver="multiplicative")
    with pytest.raises(InputError, match="up to 1,000 stars"):
        dataset.refit(slow)
    few = slow.changed(selection=Expression(expression="fe_h > 0.3"))
    assert 0 < dataset.refit(few).summary.training_stars <= 1000


def test_a_refit_trains_on_stars_chosen_by_their_errors(small_store):
    dataset = Dataset(open_store(small_store))
    precise = where("e_f1 < 0.03", Scope(dataset, 4))
    fitted = dataset.refit(Recipe(selection=precise))
    chosen = np.flatnonzero(fraction_errors(dataset.store, 4)["e_f1"] < 0.03)
    assert 100 < len(chosen) < len(dataset)
    assert np.array_equal(np.flatnonzero(fitted.training), chosen)
    settings = recipe_settings(dataset.store.with_refit("R1", fitted), fitted.recipe)
    assert np.array_equal(Expression(expression=settings.train_on).mask(dataset), fitted.training)


def give_up(stage, done, total):
    raise InterruptedError(stage)
