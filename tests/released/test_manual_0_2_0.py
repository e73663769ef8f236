"""The examples and the API reference of the manual of 0.2.0 still work.

If a test here fails, the product must change, or the changelog must give the upgrade step.
"""

import pkgutil
import re
from pathlib import Path

import pytest

from tests.examples import prepare_folder, run_examples

HERE = Path(__file__).parent
_, *_SECTIONS = re.split(r"^## ", (HERE / "examples_0_2_0.txt").read_text("utf-8"), flags=re.M)
EXAMPLES = dict(section.split("\n", 1) for section in _SECTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, small_store, tmp_path, monkeypatch, capsys):
    prepare_folder(tmp_path, small_store)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    run_examples(EXAMPLES[page], capsys)


def test_the_names_can_be_imported():
    names = (HERE / "names_0_2_0.txt").read_text().split()
    assert len(names) > 100
    for name in names:
        assert pkgutil.resolve_name(name) is not None, name
