import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_examples(page, capsys):
    """In order. Each must print what its comments say."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    examples, names = re.findall(r"^```python\n(.*?)^```", text, re.S | re.M), {}
    assert examples
    for example in examples:
        exec(example, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", example, re.M)


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples("python.md", capsys)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "data/README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in slugs, (page.name, name, anchor)
