"""The manual's Python examples run, and its links work in a repository browser."""

import re
from pathlib import Path

import pytest

from tests.examples import prepare_folder, python_examples, run_examples

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in sorted([*ROOT.glob("*.md"), ROOT / "data/README.md", *ROOT.glob("docs/**/*.md")])
}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if python_examples(text)])
def test_the_examples_run(page, small_store, tmp_path, monkeypatch, capsys):
    prepare_folder(tmp_path, small_store)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    run_examples(PAGES[page], capsys)


def test_links_lead_somewhere():
    broken = []
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
            target = (ROOT / page).parent / name if name else ROOT / page
            if not target.exists() or (anchor and anchor not in _anchors(target)):
                broken.append(f"{page}: {name}#{anchor}")
    assert not broken, "\n".join(broken)


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
