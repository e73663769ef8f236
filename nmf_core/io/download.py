"""Downloading a published table: the only place that opens an outside connection."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pooch
import requests

from nmf_core.errors import InputError
from nmf_core.io.binary_tables import FitsReader
from nmf_core.io.files import staging_path
from nmf_core.io.format_detection import file_errors, open_table
from nmf_core.parallel import Progress, silent

RETRIES = 3
TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 18
_AS_STORED = {"Accept-Encoding": "identity"}  # so that the server can state the length
_WORTH_RETRYING = (408, 429)  # and every 5xx


class _PermanentError(Exception):
    """A failure that pooch is not to retry."""


@dataclass
class _ProgressBar:
    """The part of tqdm's interface that pooch calls."""

    stage: str
    progress: Progress
    total: int = 0
    done: int = 0

    def update(self, size: int) -> None:
        self.done += size
        self.progress(self.stage, min(self.done, self.total), max(self.total, 1))

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        self.progress(self.stage, max(self.total, 1), max(self.total, 1))


def download_table(url: str, target: Path, progress: Progress = silent) -> None:
    """Download a FITS table, and name it `target` only once it has been read to its end."""

    def attempt(url: str, file: str, fetcher: pooch.Pooch) -> None:
        bar = _ProgressBar(f"Downloading {target.name}", progress)
        get = pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=TIMEOUT_SECONDS, headers=_AS_STORED)
        try:
            get(url, file, fetcher)
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else 500
            if status < 500 and status not in _WORTH_RETRYING:
                raise _PermanentError(_cause(error)) from error
            raise
        _check(Path(file), target, progress)

    with staging_path(target) as draft:
        # No checksum: a survey may reissue a file under its old name.
        fetcher = pooch.Pooch(
            draft.parent, "", {draft.name: None}, {draft.name: url}, retry_if_failed=RETRIES
        )
        try:
            fetcher.fetch(draft.name, downloader=attempt)
        except _PermanentError as error:
            raise InputError(f"cannot download {url}: {error}") from error
        except (requests.RequestException, ValueError) as error:
            raise InputError(
                f"cannot download {url} in {RETRIES + 1} attempts: {_cause(error)}"
            ) from error
        # pooch's temporary file is private; a catalogue is shared like any new file.
        (ordinary := draft.with_name("mode")).touch()
        shutil.copymode(ordinary, draft)
        draft.replace(target)


def _check(file: Path, target: Path, progress: Progress) -> None:
    """A server may answer with a login page, or stop early without having given a length."""
    with file_errors(Path(target.name)):
        table = open_table(file)
        if not isinstance(table, FitsReader):
            raise InputError("the server's answer is not a FITS file")
        for batch in table.batches([]):
            progress(f"Checking {target.name}", int(100 * batch.fraction_read), 100)
    progress(f"Checking {target.name}", 100, 100)


def _cause(error: Exception) -> str:
    match error:
        case requests.HTTPError(response=requests.Response() as response):
            return f"the server answered {response.status_code} {response.reason}"
        case requests.exceptions.SSLError():
            return "no secure connection could be made; check the system's certificates"
        case requests.Timeout() | requests.ConnectionError():
            return "the server cannot be reached, or stopped answering"
        case requests.exceptions.ChunkedEncodingError():
            return "the connection broke before the file's end"
    return " ".join(str(error).split())
