"""Downloads wait on disk for their owner alone, within bounds, and leave nothing behind."""

import asyncio
import json
import os
import tempfile
import time
from concurrent.futures import Future

import numpy as np
import pandas as pd
import pytest
from bokeh.document import Document
from tornado.httpclient import AsyncHTTPClient
from tornado.web import Application

from decoded_app.dashboard.session import OUT_OF_MEMORY, Session
from decoded_app.dashboard.star_tools import TABLE_FORMATS, download_table, size_text
from decoded_app.dashboard.tasks import Cancelled
from decoded_app.notebook import open_view
from decoded_app.server import outbox as module
from decoded_app.server.access import private_folder
from decoded_app.server.logins import Logins
from decoded_app.server.outbox import DownloadHandler, Outbox, close_outboxes
from nmf_core.errors import InputError
from nmf_core.export import write_table
from tests.browser.driver import free_port

CONTENT = np.random.default_rng(0).bytes(1_000_000)
PROXIED = {"X-Forwarded-For": "192.0.2.7"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return private_folder("downloads")


def publish(outbox, content=CONTENT):
    return outbox.publish("stars.csv", lambda file: file.write(content))


def fetch(*requests):
    """The answers to pairs of an address and headers, from a server that wrote no file."""

    async def ask():
        port, routes = free_port(), [("/download/(.+)", DownloadHandler)]
        server = Application(routes, cookie_secret="s" * 32).listen(port, "127.0.0.1")
        answers = []
        for address, headers in requests:
            url = f"http://127.0.0.1:{port}/{address}"
            answers.append(await AsyncHTTPClient().fetch(url, headers=headers, raise_error=False))
        server.stop()
        return answers

    return asyncio.run(ask())


def test_a_file_is_sent_once_and_only_to_this_machine(folder):
    address = publish(Outbox(None))
    other_name = address.replace("stars", "other")
    answers = fetch((address, PROXIED), (other_name, {}), (address, {}), (address, {}))
    assert [answer.code for answer in answers] == [403, 404, 200, 404]
    assert answers[2].body == CONTENT and answers[2].headers["Cache-Control"] == "no-store"
    assert answers[2].headers["Content-Disposition"] == 'attachment; filename="stars.csv"'
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("size", [0, 1, module._CHUNK_BYTES, len(CONTENT)])
def test_a_file_is_sent_once_also_from_a_slow_disk(size, monkeypatch):
    remove = module._remove
    monkeypatch.setattr(module, "_remove", lambda path: (time.sleep(0.1), remove(path)))
    address = publish(Outbox(None), CONTENT[:size])
    first, second = fetch((address, {}), (address, {}))
    assert (first.code, first.body, second.code) == (200, CONTENT[:size], 404)


def test_a_public_server_sends_a_file_to_whoever_was_given_its_address(monkeypatch):
    monkeypatch.setenv("DECODED_PUBLIC", "1")
    assert fetch((publish(Outbox(None)), PROXIED))[0].body == CONTENT


def test_a_file_needs_its_owners_login(passwords, monkeypatch):
    monkeypatch.setenv("PANEL_BASIC_AUTH", str(passwords))
    monkeypatch.setattr("decoded_app.server.logins.PeriodicCallback.start", lambda _: None)
    monkeypatch.setattr("decoded_app.server.authentication._logins", logins := Logins())
    one, two, ended = (logins.start(name, "") for name in ("one", "two", "one"))
    logins.end(ended)
    address = publish(Outbox("one"))
    cookies = [PROXIED | {"Cookie": f"decoded_login={token}"} for token in (ended, two, one)]
    answers = fetch(*((address, headers) for headers in (PROXIED, {}, *cookies)))
    assert [answer.code for answer in answers] == [403, 404, 403, 404, 200]


def test_files_go_with_their_page_with_the_server_and_with_age(folder):
    first, second = Outbox(None), Outbox(None)
    publish(first)
    os.utime(next(folder.iterdir()), (0, 0))
    publish(first, b"1"), publish(second, b"2")
    first.close()
    assert [path.read_bytes() for path in folder.iterdir()] == [b"2"]
    close_outboxes()
    with pytest.raises(InputError, match="closed"):
        publish(second)
    assert list(folder.iterdir()) == []


def test_files_are_bounded_in_number_and_size(folder, monkeypatch):
    outbox = Outbox(None)
    for number in range(30):
        publish(outbox, b"%d" % number)
    assert sorted(int(path.read_bytes()) for path in folder.iterdir()) == list(range(5, 30))
    monkeypatch.setattr(module, "_LARGEST_BYTES", len(CONTENT))
    monkeypatch.setattr(module, "_TOTAL_BYTES", len(CONTENT))
    with pytest.raises(InputError, match="holds up to"):
        publish(outbox, CONTENT + b"!")
    publish(outbox), publish(outbox), publish(Outbox(None))
    with pytest.raises(InputError, match="no room"):
        publish(Outbox(None))
    assert [path.stat().st_size for path in folder.iterdir()] == [len(CONTENT)] * 2


@pytest.fixture
def page(small_store, monkeypatch):
    """A session, the jobs that it starts, and the messages that it sends."""
    jobs, sent = [], []
    monkeypatch.setattr(
        "decoded_app.dashboard.tasks.BackgroundTask.start", lambda _, *job: jobs.append(job)
    )
    session = Session(open_view(small_store).state, Document(), Outbox(None).publish)
    monkeypatch.setattr(type(session.messenger), "send_message", lambda _, one: sent.append(one))
    return session, jobs, sent


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_a_table_reports_its_progress_and_can_be_cancelled(page, suffix, folder, tmp_path):
    session, jobs, _ = page
    table = pd.DataFrame(np.random.default_rng(0).random((40_000, 4)), columns=list("abcd"))
    download_table(session, "stars", suffix, lambda: table)
    work, shares = jobs[0][0], []

    def cancel_half_way(_, done, total):
        if done > total / 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        work(cancel_half_way)
    assert list(folder.iterdir()) == []
    work(lambda _, done, total: shares.append(done / total))
    assert shares == sorted(shares) and len(set(shares)) > 3 and 0.8 < shares[-1] <= 1
    write_table(table, direct := tmp_path / f"direct.{suffix}")
    assert next(folder.iterdir()).read_bytes() == direct.read_bytes()


def test_running_out_of_memory_is_said_plainly(page, folder):
    session, jobs, sent = page
    session.messenger.download("huge.csv", lambda: np.empty(1 << 60, np.uint8).tobytes())
    (work, finish), outcome = jobs[0], Future()
    with pytest.raises(MemoryError) as raised:
        work(None)
    outcome.set_exception(raised.value)
    finish(outcome)
    assert (session.state.notice, sent, list(folder.iterdir())) == (OUT_OF_MEMORY, [], [])


def test_a_long_list_of_ids_is_sent_to_the_tab_once(page):
    session, _, sent = page
    ids, earlier, sizes = list(map(str, range(10**9, 10**9 + 10_000))), [], []
    for brush in range(3):
        view = {"k": brush, "parts": [{"ids": ids}, {"low": brush}]}
        stored = json.dumps(view, separators=(",", ":")).encode()
        sent.clear()
        session.messenger.set_address("token", stored)
        earlier = [earlier[m["kept"]] if "kept" in m else m["chunk"] for m in sent[:-1]]
        assert b"".join(earlier) == stored
        sizes.append(sum(len(message.get("chunk", "")) for message in sent))
    assert sizes[0] == len(stored) and max(sizes[1:]) < 50


def test_sizes_have_two_digits():
    sizes = 12, 999_600, 76_400_000, 1_260_000_000
    assert list(map(size_text, sizes)) == ["1 kB", "1 MB", "76 MB", "1.3 GB"]
