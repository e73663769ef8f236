"""The manual's example notebook in a real JupyterLab, brushed with the mouse."""

import json
import shutil

import numpy as np
from astropy.table import Table
from playwright.sync_api import expect

from tests.browser.driver import ROOT
from tests.browser.jupyter import Notebook, jupyter_lab

EXAMPLE = ROOT / "docs/examples/table-to-figure.ipynb"
LISTENING = "len([c for c in psutil.Process().net_connections() if c.status == 'LISTEN'])"


def test_the_example_stores_no_output():
    cells = json.loads(EXAMPLE.read_bytes())["cells"]
    assert cells and not any(cell.get("outputs") for cell in cells)


def test_a_table_in_memory_becomes_a_brushed_selection_and_a_restyled_pdf(browser, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    with jupyter_lab(tmp_path) as address:
        notebook = Notebook(browser, {"width": 1440, "height": 1000}).open(address(EXAMPLE.name))
        notebook.run(0)
        notebook.run(0, f"import numpy, psutil; ports = {LISTENING}")
        notebook.run(1)
        count = notebook.views.locator(".counts b")
        expect(count).to_be_visible()
        expect(notebook.views.get_by_text("Synthetic data: no star is real")).to_be_visible()

        notebook.drag(0, (-0.6, 0.15), (-0.1, 0.35))
        expect(notebook.views.locator(".counts")).to_contain_text("selected")
        expect(notebook.views.locator(".views[aria-busy=true]")).to_have_count(0)
        brushed = int(count.inner_text().replace(",", ""))
        expect(notebook.run(2)).to_contain_text(f"length={brushed}")
        expect(notebook.run(3).locator("img")).to_be_visible()
        assert (tmp_path / "fractions.pdf").read_bytes().startswith(b"%PDF")

        notebook.run(2, "numpy.save('masks', [view.mask, explore(table).mask])")
        mask, passing = np.load(tmp_path / "masks.npy")
        table = Table.read(tmp_path / "synthetic.fits", hdu=2, unit_parse_strict="silent")
        fe_h, mg_fe = np.array(table["fe_h"]), np.array(table["mg_h"] - table["fe_h"])

        def within(margin):
            return (abs(fe_h + 0.35) < 0.25 + margin) & (abs(mg_fe - 0.25) < 0.1 + margin)

        assert mask.sum() == brushed > 500
        assert not (mask & ~within(0.02)).any() and mask[passing & within(-0.02)].all()

        change = "view.selection = 'fe_h > 0'; view.set_plane(2, 'al_fe', 'mn_fe')"
        notebook.run(2, f"{change}; assert ports == {LISTENING}")
        expect(count).to_have_text(f"{(passing & (fe_h > 0)).sum():,}")
        expect(notebook.views.locator(".view1")).to_contain_text("[Al/Fe]")

        (button := notebook.views.get_by_role("button", name="3", exact=True)).click()
        expect(button).to_have_attribute("aria-pressed", "true")
        expect(notebook.run(2, "list(view.store.manifest.models)")).to_contain_text("[4, 3]")
        notebook.close()
    assert notebook.problems == []
