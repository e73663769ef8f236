"""Sphinx settings for the manual. The pages are plain Markdown, so they also read in a clone."""

import os
import re
from importlib.metadata import version as installed_version
from pathlib import Path

from sphinx.application import Sphinx

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent

project = "decoded-abundances"
release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
smartquotes = False
default_role = "code"

autodoc_default_options = {"exclude-members": "model_config, model_post_init"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_show_copyright = False
html_copy_source = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]

# Files at the top of the repository, and the pages that show them in the site.
TOP_LEVEL_PAGES = {
    ROOT / f"{name}.md": DOCS / "project" / f"{name.lower()}.md"
    for name in ("README", "CHANGELOG", "CONTRIBUTING")
}
LINK_TARGET = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def prepare_page(app: Sphinx, name: str, source: list[str]) -> None:
    """Put a top-level file in place of its page, and point relative links into the site."""
    page = origin = DOCS / f"{name}.md"
    for file, shown_at in TOP_LEVEL_PAGES.items():
        if shown_at == page:
            origin, source[0] = file, file.read_text("utf-8")
            app.env.note_dependency(file)

    def in_site(link: re.Match[str]) -> str:
        target = (origin.parent / link[0]).resolve()
        return os.path.relpath(TOP_LEVEL_PAGES.get(target, target), page.parent)

    source[0] = LINK_TARGET.sub(in_site, source[0])
    if name == "index":
        source[0] += sidebar(source[0])


def sidebar(index: str) -> str:
    """Return a hidden table of contents for each section of the index, made from its links."""
    trees = []
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        links = re.findall(r"^\| \[(.*?)\]\((.*?)\)", section, re.MULTILINE)
        entries = "".join(f"{title} <{target}>\n" for title, target in links)
        trees.append(f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{entries}```\n")
    return "".join(trees)


def setup(app: Sphinx) -> None:
    """Register the handler above with Sphinx."""
    app.connect("source-read", prepare_page)
