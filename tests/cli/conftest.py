import pandas as pd
import pytest

from decoded_app.cli import main
from nmf_core import open_store


@pytest.fixture
def decoded(capsys):
    """Runs a command that must succeed, and gives what it printed."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail with one short line, and gives that line.

    An exception that would reach the user as a traceback fails the test.
    """

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        printed = capsys.readouterr()
        assert status in (1, 2)
        assert printed.out == ""
        message = printed.err.splitlines()[-1]
        assert message.startswith("decoded")
        assert ": error: " in message
        assert len(message) < 500
        return message

    return run


@pytest.fixture(scope="session")
def plain_table(small_store) -> pd.DataFrame:
    """300 stars with ids and abundances, and no other column."""
    stars = open_store(small_store).stars[:300]
    return stars.filter(regex=r"^(sdss_id|(e_)?[a-z]+_h)$").dropna(subset="sdss_id")


@pytest.fixture
def plain_catalog(plain_table, tmp_path):
    path = tmp_path / "plain.csv"
    plain_table.to_csv(path, index=False)
    return path
