"""A table in memory gives what its file gives, and is left as it was."""

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table
from astropy.utils.masked import Masked
from pandas.testing import assert_frame_equal

from decoded_app.notebook import open_view
from nmf_core import InputError, open_store
from nmf_core.catalog import SampleSettings, SizeLimit, TableTooLargeError, select_stars
from nmf_core.precompute import precompute
from nmf_core.projection import project_catalog
from nmf_core.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::astropy.units.UnitsWarning")


@pytest.fixture(scope="module")
def survey(small_catalog):
    return Table.read(small_catalog, hdu=2)


def plain(**columns):
    abundances = {f"{x}_h": [0.1, 0.2, 0.3] for x in ("fe", "mg", "si")}
    return abundances | {f"e_{name}": [0.02] * 3 for name in abundances} | columns


def stars_of(table, **options):
    return select_stars(table, cuts="none", **options).stars


@pytest.mark.parametrize("kind", [Table, QTable])
def test_a_surveys_table_gives_the_stars_of_its_file(survey, small_catalog, kind):
    table = kind(survey)
    before = Table(table).as_array().tobytes()
    ours, expected = select_stars(table), select_stars(small_catalog)
    assert_frame_equal(ours.stars, expected.stars)
    assert (ours.cuts, ours.synthetic) == (expected.cuts, True)
    np.testing.assert_array_equal(survey["ra"][ours.positions], ours.stars["ra"])
    assert Table(table).as_array().tobytes() == before


@pytest.mark.parametrize(
    "age",
    [
        MaskedColumn([1000, 2000, 3000], mask=[0, 1, 0], unit="Myr"),
        Masked([1000, 2000, 3000] * units.Myr, mask=[0, 1, 0]),
        [9, np.nan, np.log10(3e9)] * units.dex(units.yr),
    ],
)
@pytest.mark.parametrize("kind", [Table, QTable])
def test_units_and_masks_count(kind, age):
    ra = [1, 2, 3] * units.hourangle
    table = kind(plain(age=age, ra=ra, place=SkyCoord(ra, ra / 2), covariance=np.ones((3, 2, 2))))
    stars = stars_of(table)
    np.testing.assert_allclose(stars["age"], [1, np.nan, 3], rtol=1e-5)
    np.testing.assert_allclose(stars["ra"], [15, 30, 45])


def test_a_frame_gives_what_its_parquet_file_gives(tmp_path):
    ids = pd.array([2**62 + 1, None, 2**62 + 3], "Int64")
    frame = pd.DataFrame(plain(gaia_id=ids, star_id=list("cab"), kind=pd.Categorical(list("xyx"))))
    frame = frame.astype({"mg_h": "Float32"}).set_index("star_id")[::-1]
    frame.to_parquet(tmp_path / "stars.parquet")
    settings = SampleSettings(carry=["kind"])
    stars = stars_of(frame, settings=settings)
    assert_frame_equal(stars, stars_of(tmp_path / "stars.parquet", settings=settings))
    assert (list(stars["star_id"]), stars["gaia_id"][0]) == (list("bac"), str(2**62 + 3))


def test_mixed_cells_are_read_as_text_and_later_edits_reach_no_star():
    table = Table(plain(teff=np.array([4800, "4900", None], object), mass=[1.0, 2.0, 3.0]))
    stars = stars_of(table, settings=SampleSettings(carry=["mass"]))
    table["mass"][:] = table["fe_h"][:] = 0
    np.testing.assert_array_equal(stars["teff"], [4800, 4900, np.nan])
    assert list(stars["mass"]) == [1, 2, 3] and stars["fe_h"].all()


def test_tables_are_joined_and_have_settings_of_their_own():
    ages = pd.DataFrame({"gaia_id": [3, 1], "t": [3000.0, 1000.0]})
    joined = {"joined table 1": {"columns": {"age": {"column": "t", "unit": "Myr"}}}}
    main = Table(plain(gaia_id=[1, 2, 3]))
    stars = stars_of(main, joins=[ages], settings=SampleSettings(joined=joined))
    np.testing.assert_allclose(stars["age"], [1, np.nan, 3])


def test_bad_tables_are_refused():
    frame = pd.DataFrame(plain())
    with pytest.raises(InputError, match="not a dict"):
        stars_of(plain())
    with pytest.raises(InputError, match="table in memory: the table has no rows"):
        stars_of(frame[:0])
    with pytest.raises(InputError, match=r"joins=\[...\]"):
        stars_of(frame, joins=frame)
    with pytest.raises(InputError, match="column mg_h holds"):
        stars_of(Table(plain(mg_h=np.ones((3, 2)))))
    with pytest.raises(TableTooLargeError):
        stars_of(frame, size_limit=SizeLimit(2, 10**6))


def test_a_store_records_that_it_was_made_from_a_table(survey, tmp_path):
    table, settings = survey[:600].copy(), Settings(channels=(2,), orbits="staeckel")
    table.write(tmp_path / "stars.fits")
    ours = precompute(table, tmp_path / "ours", settings=settings)
    expected = precompute(tmp_path / "stars.fits", tmp_path / "expected", settings=settings)
    assert ours.files == expected.files
    assert [m.inputs[0].in_memory for m in (ours, expected)] == [True, False]

    store = open_store(tmp_path / "ours")
    projected = project_catalog(store, table).stars
    assert_frame_equal(projected, project_catalog(store, tmp_path / "stars.fits").stars)
    assert projected.attrs["projected"]["inputs"] == [ours.inputs[0].model_dump()]
    view = open_view(store)
    view.upload(table)
    assert_frame_equal(view.state.uploads[0].projected(store, 2).stars, projected)
    table["teff"][0] += 1
    (edited,) = project_catalog(store, table).stars.attrs["projected"]["inputs"]
    assert edited["sha256"] != ours.inputs[0].sha256
