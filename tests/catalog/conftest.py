import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

from nmf_core.catalog import select_stars
from nmf_core.settings import read_settings


@pytest.fixture
def giants():
    """Makes a table of stars that pass both papers' cuts; keywords add or replace columns."""

    def make(rows=3, without=(), **columns):
        table = {
            "sdss_id": np.arange(1, rows + 1),
            "snr": 200.0,
            "teff": 4800.0,
            "e_teff": 20.0,
            "logg": 2.5,
            "e_logg": 0.05,
        }
        for element, value in {"mg": 0.1, "si": 0.05, "fe": -0.2, "ni": -0.15}.items():
            table |= {f"{element}_h": value, f"e_{element}_h": 0.02, f"{element}_h_flags": 0}
        return pd.DataFrame(table | columns).drop(columns=list(without))

    return make


@pytest.fixture
def save(tmp_path):
    """Writes a DataFrame, or text, in the format of the name's extension."""

    def write(table, name="stars.csv", units=None):
        path = tmp_path / name
        if isinstance(table, str):
            path.write_bytes(table.encode())
        elif ".csv" in name:
            labels = {column: f"{column} [{unit}]" for column, unit in (units or {}).items()}
            table.rename(columns=labels).to_csv(path, index=False)
        elif ".parquet" in name and not units:
            table.to_parquet(path)
        else:
            Table.from_pandas(table, units=units).write(path, overwrite=True)
        return path

    return write


@pytest.fixture
def configured(save):
    """Selects from a table with the settings of a TOML text. Keywords are CSV files to join."""

    def select(table, toml="", **joined):
        joins = [save(pd.DataFrame(other), f"{name}.csv") for name, other in joined.items()]
        settings = read_settings(save(toml, "settings.toml"))
        return select_stars(save(table), joins=joins, settings=settings)

    return select
