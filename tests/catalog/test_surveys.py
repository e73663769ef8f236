import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

from nmf_core import open_store
from nmf_core.catalog import SampleSettings, select_stars
from nmf_core.catalog.mock import write_mock
from nmf_core.columns import ELEMENTS
from nmf_core.errors import InputError
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from tests.catalog import survey_layouts as layouts

SETTINGS = Settings(cuts="none", elements=layouts.SHARED, channels=(3, 4))
ORBIT = ["R", "z", "v_R", "v_phi", "v_z", "L_z", "J_R", "J_z", "ecc", "z_max"]


@pytest.fixture(scope="module")
def stars(tmp_path_factory):
    path = tmp_path_factory.mktemp("mock") / "mock.fits"
    write_mock(path, 700, seed=5)
    table = select_stars(path).stars.dropna(subset=["gaia_id", "distance", "pmra", "v_rad"])
    table = table.drop(columns=["star_id", "sdss_id", "apogee_id"]).reset_index(drop=True)
    table.loc[::7, ["ce_h", "e_ce_h"]] = np.nan
    table.loc[::11, ["v_h", "e_v_h"]] = np.nan
    return table.astype({"gaia_id": "int64"})


@pytest.fixture(scope="module")
def reference(stars, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    units = {"distance": "kpc", "e_distance": "kpc"}
    Table.from_pandas(stars, units=units).write(folder / "stars.fits")
    precompute(folder / "stars.fits", folder / "store", settings=SETTINGS)
    return open_store(folder / "store")


@pytest.fixture
def saved(save):
    def write(tables, suffix="fits"):
        return [save(table, f"table{number}.{suffix}") for number, table in enumerate(tables)]

    return write


@pytest.mark.parametrize("layout", layouts.LAYOUTS)
@pytest.mark.parametrize(("suffix", "case"), [("fits", str), ("csv", str.swapcase)])
def test_every_layout_gives_the_same_store(stars, reference, saved, tmp_path, layout, suffix, case):
    main, *joins = saved([table.rename(columns=case) for table in layout(stars)], suffix)
    manifest = precompute(main, tmp_path / "store", joins=joins, settings=SETTINGS)
    store = open_store(tmp_path / "store")

    assert [reading.survey for reading in manifest.readings] == layouts.LAYOUTS[layout]
    assert [join.matched for join in manifest.joins] == [len(stars)] * len(joins)
    assert store.elements == layouts.SHARED
    assert manifest.orbits["ok"] == reference.manifest.orbits["ok"] > 0.9 * len(stars)
    for n_channels in SETTINGS.channels:
        assert_allclose(store.fractions(n_channels), reference.fractions(n_channels), atol=1e-3)
    assert_allclose(store.stars[ORBIT], reference.stars[ORBIT], rtol=1e-4, atol=1e-3)
    measured = ["ce_h", "e_ce_h", "mg_h", "e_mg_h", "fe_h", "age", "e_distance", "e_v_rad"]
    if layout is not layouts.galah_dr4:  # which has no age errors
        measured.append("e_age")
    assert_allclose(store.stars[measured], reference.stars[measured], rtol=1e-5, atol=1e-5)
    if layout is layouts.apogee_dr16:
        assert "gaia_id" not in store.stars
    else:
        assert list(store.stars["gaia_id"]) == [str(number) for number in stars["gaia_id"]]


@pytest.mark.parametrize(
    ("layout", "column", "harmless", "bad"),
    [
        (layouts.apogee_dr17, "ASPCAPFLAG", 2**7 + 2**62, 2**23),
        (layouts.galah_dr4, "flag_sp", 0, 8),
    ],
)
def test_the_papers_cuts_remove_stars_flagged_as_bad(stars, saved, layout, column, harmless, bad):
    table = layout(stars.dropna(subset=["ce_h", "v_h"]).reset_index(drop=True))[0].tail(50)
    table[column] = harmless + bad * (np.arange(50) < 4)
    [path] = saved([table])
    assert select_stars(path).cuts[0].removed == 4
    for settings in (SampleSettings(cuts="none"), SampleSettings(cut_bad_stars=False)):
        sample = select_stars(path, settings=settings)
        assert len(sample.stars) == 50
        assert any(column in note and "is set for 4" in note for note in sample.notes)


def test_a_flagged_iron_abundance_voids_every_ratio_to_it(stars, saved):
    table = layouts.galah_dr3(stars)[0]
    table.loc[1, "flag_fe_h"] = 1
    selected = select_stars(*saved([table]), cuts="none").stars.filter(regex="_h$")
    assert selected.loc[1].isna().all()
    assert selected.loc[2].notna().all()


def test_galah_dr4s_header_units_yield_to_the_documented_ones(stars, saved):
    [path] = saved(layouts.galah_dr4(stars)[:1])
    names = fits.getdata(path).names
    for name, unit in {"flag_mg_fe": "dex", "r_med": "kpc", "rv_comp_1": "kms-1 (bary)"}.items():
        fits.setval(path, f"TUNIT{names.index(name) + 1}", value=unit, ext=1)
    sample = select_stars(path, cuts="none")
    assert_allclose(sample.stars[["distance", "v_rad"]], stars[["distance", "v_rad"]], rtol=1e-6)
    assert any("join galah_dr4_vac" in note for note in sample.notes)


def test_a_surveys_distances_rescaled_in_place_are_not_used(stars, saved):
    table = layouts.galah_dr4(stars)[0]
    table["r_med"] /= 1000
    sample = select_stars(*saved([table]))
    assert any("r_med may be in kpc rather than pc" in warning for warning in sample.warnings)
    assert "distance" not in sample.readings[0].columns


def test_a_column_added_to_a_survey_is_checked_like_anyones(stars, configured):
    table = layouts.apogee_dr17(stars)[0].assign(mine=31000.0)
    with pytest.raises(InputError, match="mine may be in m/s"):
        configured(table, "columns.v_rad = 'mine'")


def test_a_companion_merged_into_the_main_table(stars, saved):
    main, astronn = layouts.apogee_dr16(stars)
    merged = main.join(astronn.drop(columns="APOGEE_ID").reset_index(drop=True))
    sample = select_stars(*saved([merged]), cuts="none")
    assert sample.readings[0].survey == "APOGEE DR16 with astroNN"
    same = ["mg_h", "age", "distance"]
    assert_allclose(sample.stars[same], stars[same], atol=1e-5)


def test_the_survey_can_be_named_or_ruled_out(stars, saved):
    [path] = saved([layouts.galah_dr4(stars)[0].filter(regex="_fe$|fe_h$")])
    sample = select_stars(path, settings=SampleSettings(survey="galah-dr4", cuts="none"))
    assert sample.stars["fe_h"].notna().all()
    [path] = saved(layouts.galah_dr4(stars)[:1])
    sample = select_stars(path, settings=SampleSettings(survey="none", cuts="none"))
    assert sample.readings[0].survey is None
    assert sample.stars["fe_h"].notna().sum() == len(stars[::3])


def test_all_396_columns_of_dr19_leave_no_doubt(real_data, save):
    names = pd.read_csv(real_data / "dr19_columns.csv")["name"]
    row = {name: 0 if "flag" in name else 1 for name in names}
    [reading] = select_stars(save(pd.DataFrame([row])), cuts="none").readings
    assert reading.survey.startswith("Milky Way Mapper")
    taken = {name: origin.source for name, origin in reading.columns.items()}
    for name in (f"{element.lower()}_h" for element in ELEMENTS):
        assert all(taken[ours] == ours for ours in (name, f"e_{name}", f"{name}_flags"))
    assert {ours: theirs for ours, theirs in taken.items() if ours != theirs} == {
        "apogee_id": "sdss4_apogee_id",
        "gaia_id": "gaia_dr3_source_id",
        "e_r_med_geo": "half of r_hi_geo - r_lo_geo",
        "e_r_med_photogeo": "half of r_hi_photogeo - r_lo_photogeo",
        "parallax": "plx",
        "e_parallax": "e_plx",
        "pmdec": "pmde",
        "e_pmdec": "e_pmde",
    }
