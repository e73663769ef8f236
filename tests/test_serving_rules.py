import os
from types import SimpleNamespace

import panel as pn
import pytest
from tornado.httputil import HTTPHeaders

from decoded_app.cli import main
from decoded_app.dashboard.explore.picture import Painter
from decoded_app.dataset import Dataset
from decoded_app.serving.access import refusal
from decoded_app.serving.health import Health
from decoded_app.turns import Turns
from nmf_core import open_store

OAUTH = {"PANEL_OAUTH_PROVIDER": "github", "PANEL_OAUTH_KEY": "k", "PANEL_OAUTH_SECRET": "s"}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """`decoded serve` writes to it."""
    monkeypatch.setattr("os.environ", copied := dict(os.environ))
    yield copied
    pn.config.basic_auth = None


def admitted(address, user=None, **headers):
    return refusal(SimpleNamespace(remote_ip=address, headers=HTTPHeaders(headers)), user) is None


def test_without_a_login_only_this_machine_is_admitted(environment):
    assert all(map(admitted, ["127.0.0.1", "::1", "::ffff:127.0.0.1"]))
    assert not any(map(admitted, ["192.0.2.7", "2001:db8::7", "::ffff:192.0.2.7", ""]))
    assert not admitted("192.0.2.7", "one")
    assert not admitted("127.0.0.1", **{"x-forwarded-for": "127.0.0.1"})
    environment["DECODED_PUBLIC"] = "0"
    assert not admitted("192.0.2.7")
    environment["DECODED_PUBLIC"] = "1"
    assert admitted("192.0.2.7")


def test_a_login_admits_its_users_and_no_guests(environment, passwords):
    pn.config.basic_auth = str(passwords)
    assert [admitted("192.0.2.7", user) for user in ("one", "guest", None)] == [True, False, False]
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
    turns = Turns(1)

    def cancel(stage, done, total):
        raise InterruptedError(stage)

    with turns.take(cancel), pytest.raises(InterruptedError, match="Waiting"), turns.take(cancel):
        pass
    with turns.take(cancel):
        pass
