"""Guesses are slowed, and nobody else is held up."""

import os
from contextlib import suppress

import pytest

from decoded_app.server import access
from decoded_app.server.access import PasswordChecker, TooManyFailures

USERS = {"one": "first secret", "two": "second secret"}


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 1e6

        def monotonic(self):
            return self.now

    monkeypatch.setattr(access, "time", clock := Clock())
    monkeypatch.setattr("secrets.token_bytes", lambda: b"seeded")
    return clock


def guesses_in_an_hour(checker, clock, name, client):
    """Of one attempt a second, how many are looked at."""
    looked_at = 0
    for second in range(3600):
        clock.now += 1
        with suppress(TooManyFailures):
            assert not checker.check(USERS, name, "", client(second), known=False)
            looked_at += 1
    return looked_at


@pytest.mark.parametrize("name", ["one", "nobody"])
def test_one_address_gets_about_a_guess_a_minute(clock, name):
    # 5 at once, 6 more in the 63 s of the doubling waits, and then one in each minute left.
    assert guesses_in_an_hour(PasswordChecker(), clock, name, lambda _: "a") == 5 + 6 + 58


def test_a_wait_refuses_the_right_password_but_only_there(clock):
    checker = PasswordChecker()
    guesses_in_an_hour(checker, clock, "one", lambda _: "a")
    with pytest.raises(TooManyFailures) as refusal:
        checker.check(USERS, "one", "first secret", "a", known=False)
    assert checker.check(USERS, "one", "first secret", "b", known=False)
    assert checker.check(USERS, "two", "second secret", "a", known=False)
    clock.now += refusal.value.seconds
    assert checker.check(USERS, "one", "first secret", "a", known=False)
    for _ in range(5):  # the success has cleared the count
        assert not checker.check(USERS, "one", "typo", "a", known=True)


def test_many_addresses_are_slowed_too_and_a_known_browser_is_not(clock):
    checker = PasswordChecker()
    assert guesses_in_an_hour(checker, clock, "one", str) < 60 + 3600 / 5
    assert checker.check(USERS, "one", "first secret", "a browser", known=True)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_processes_share_the_count(clock):
    checker = PasswordChecker()
    if (child := os.fork()) == 0:
        try:
            guesses_in_an_hour(checker, clock, "one", lambda _: "a")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    with pytest.raises(TooManyFailures):
        checker.check(USERS, "one", "first secret", "a", known=False)
