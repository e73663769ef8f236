"""The same stars, saved in every format, give the same store."""

import gzip
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from pandas.testing import assert_frame_equal

from nmf_core.catalog import select_stars
from nmf_core.catalog.mock import write_mock
from nmf_core.errors import InputError
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from nmf_core.store.manifest import STARS_FILE, fits_file

# None is the default for its column, so a reader that lost one would move the stars.
UNITS = {"distance": "pc", "v_rad": "m / s", "pmra": "arcsec / yr", "age": "Myr"}
NO_ID = -1


@pytest.fixture(scope="module")
def stars(tmp_path_factory):
    path = tmp_path_factory.mktemp("mock") / "mock.fits"
    write_mock(path, 150, seed=3)
    mock = Table.read(path, hdu=2, mask_invalid=False)
    elements = [f"{e}{x}_h" for x in ("o", "mg", "al", "si", "mn", "fe", "ni") for e in ("", "e_")]
    columns = {name: mock[name] for name in ("ra", "dec", "pmde", *elements)}
    columns |= {"distance": mock["r_med_geo"], "v_rad": mock["v_rad"] * 1000}
    columns |= {"pmra": mock["pmra"] / 1000, "age": mock["age"] * 1000}
    frame = pd.DataFrame({name: np.array(c, float).round(6) for name, c in columns.items()})
    # Odd, and beyond 2**53: a float would change every one.
    ids = pd.array(2**62 + 1 + 2 * np.arange(len(frame)), "Int64")
    ids[::7] = pd.NA
    frame.insert(0, "gaia_dr3_source_id", ids)
    frame.loc[::11, "ni_h"] = np.nan
    return frame


def by_astropy(stars, path, **options):
    with warnings.catch_warnings(action="ignore"):
        Table.from_pandas(stars, units=UNITS).write(path, **options)


def by_pandas(stars, path, **options):
    labels = {name: f"{name} [{unit}]" for name, unit in UNITS.items()}
    stars.rename(columns=labels).to_csv(path, index=False, **options)


def as_vizier_tsv(stars, path):
    units = [UNITS.get(name, "") for name in stars]
    header = ["\t".join(row) for row in (stars, units, ["-----"] * len(units))]
    rows = stars.to_csv(sep="\t", header=False, index=False)
    path.write_text("\n".join(["#RESOURCE=stars", *header, rows]))


def as_ascii_fits(stars, path):
    columns = [fits.Column(stars.columns[0], "I19", array=stars.iloc[:, 0].fillna(NO_ID))]
    columns += [fits.Column(n, "F16.6", UNITS.get(n), array=stars[n]) for n in stars.columns[1:]]
    fits.TableHDU.from_columns(columns).writeto(path)


def as_journal_table(stars, path):
    """astropy's writer rounds small numbers and misjudges the width of a column with blanks."""
    rule = "-" * 80
    lines = ["Byte-by-byte Description of file: stars.txt", rule, "Bytes Format Units Label", rule]
    for i, name in enumerate(stars):
        form, unit = "F19.6" if i else "I19", UNITS.get(name, "---").replace(" ", "")
        lines.append(f"{20 * i + 1:4}-{20 * i + 19:3} {form} {unit} {name} ? Blank if unknown")
    cells = stars.astype("string").fillna("")
    rows = [" ".join(cell.rjust(19) for cell in row) for row in cells.to_numpy()]
    path.write_text("\n".join([*lines, rule, *rows, ""]))


def as_binary_votable(stars, path):
    # Without BINARY2's null flags, an integer needs a placeholder.
    filled = stars.fillna({stars.columns[0]: NO_ID})
    by_astropy(filled, path, format="votable", tabledata_format="binary")


WRITERS = {
    "binary.fits": by_astropy,
    "ascii.fits": as_ascii_fits,
    "a.parquet": by_astropy,
    "a.csv": by_pandas,
    "european.csv": partial(by_pandas, sep=";", decimal=",", encoding="utf-8-sig", na_rep="---"),
    "vizier.tsv": as_vizier_tsv,
    "spaces.ecsv": by_astropy,
    "commas.ecsv": partial(by_astropy, delimiter=","),
    "text.vot": partial(by_astropy, format="votable"),
    "binary.vot": as_binary_votable,
    "binary2.vot": partial(by_astropy, format="votable", tabledata_format="binary2"),
    "journal.txt": as_journal_table,
}


def stored(path):
    store = path.with_name("store")
    precompute(path, store, settings=Settings(cuts="none", channels=(3,)))
    return pd.concat([pd.read_parquet(store / n) for n in (STARS_FILE, fits_file(3))], axis=1)


@pytest.fixture(scope="module")
def expected(stars, tmp_path_factory):
    """From plain Parquet in the default units."""
    path = tmp_path_factory.mktemp("reference") / "stars.parquet"
    plain = stars.assign(v_rad=stars.v_rad / 1000, pmra=stars.pmra * 1000, age=stars.age / 1000)
    plain.rename(columns={"distance": "r_med_geo"}).to_parquet(path)
    return stored(path)


@pytest.fixture(params=WRITERS)
def path(request, stars, tmp_path):
    WRITERS[request.param](stars, tmp_path / request.param)
    return tmp_path / request.param


def test_same_ids_fractions_and_orbits(stars, expected, path):
    found = stored(path)
    given = stars["gaia_dr3_source_id"]
    assert list(found["gaia_id"].dropna()) == [str(number) for number in given.dropna()]
    assert list(found["gaia_id"].isna()) == list(given.isna())
    assert found["ecc"].count() > 100 and found["f1"].count() > 100
    exact = ["f1", "f2", "f3", "chi2", "ni_h"]
    assert_frame_equal(found[exact], expected[exact], check_exact=True)
    converted = ["age", "R", "z", "L_z", "J_R", "J_z", "ecc", "z_max"]
    assert_frame_equal(found[converted], expected[converted], rtol=1e-4, atol=1e-5)


def test_gzip_and_a_wrong_name_change_nothing(path):
    packed = path.with_name("download.dat")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    assert_frame_equal(*(select_stars(file, cuts="none").stars for file in (path, packed)))


def test_a_truncated_file_gets_a_one_line_cause(path):
    content = path.read_bytes()
    # Within a row, since text cut at the end of one is a shorter table.
    middle = content.index(b"\n", len(content) // 2) + 10 if path.suffix != ".fits" else -4000
    for shortened in (content[:middle], gzip.compress(content)[:-200], b""):
        path.write_bytes(shortened)
        cause = "truncated" if shortened else "empty"
        with pytest.raises(InputError, match=f"^{path.name}: [^\n]*{cause}[^\n]*$"):
            select_stars(path, cuts="none")
