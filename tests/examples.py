"""Running the Python examples of a manual page."""

import re
import shutil

import numpy as np
import pandas as pd
from astropy.table import Table

from nmf_core import open_store
from nmf_core.catalog.mock import write_mock


def prepare_folder(folder, store):
    """Write the files that the examples take for granted."""
    for name in ("store", "demo"):
        shutil.copytree(store, folder / "data" / name)
    stars = open_store(store).stars.head(40)
    stars.filter(regex=r"^(e_)?[a-z]+_h$").to_csv(folder / "cluster.csv", index=False)
    write_mock(folder / "catalog.fits.gz", 300)
    ids = Table.read(folder / "catalog.fits.gz", hdu=2)["sdss_id"]
    Table({"sdss_id": np.unique(ids), "age": np.full(len(set(ids)), 5.0)}).write(
        folder / "ages.fits"
    )


def python_examples(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)


def run_examples(text, capsys):
    """Run them in order. One that shows its output in comments must print just that."""
    astrometry = {"ra": 10, "dec": 20, "distance": 1, "pmra": 1, "pmdec": 1, "v_rad": 10}
    names = {"table": pd.DataFrame([astrometry])}
    for example in python_examples(text):
        exec(example, names)
        printed, shown = capsys.readouterr().out.splitlines(), re.findall(r"^# (.*)", example, re.M)
        if shown:
            assert [line.rstrip() for line in printed] == shown, example
