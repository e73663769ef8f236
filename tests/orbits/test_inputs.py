import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table
from astropy.utils.masked import Masked
from pandas.testing import assert_frame_equal
from pydantic import ValidationError

from nmf_core.catalog.column_sources import carried_name
from nmf_core.columns import describe, is_ours
from nmf_core.errors import InputError
from nmf_core.orbits import ORBIT_COLUMNS, Frame, compute_orbits
from nmf_core.precompute import precompute
from nmf_core.projection import project_catalog
from nmf_core.settings import Settings
from nmf_core.store import open_store
from tests.orbits.reference import STAR, population
from tests.trust.planting import plant

OTHER_UNITS = {"ra": "rad", "distance": "pc", "pmra": "arcsec/yr", "v_rad": "m/s"}


@pytest.fixture
def stars():
    return population("disc", 3)


def quantities(stars):
    return {
        name: units.Quantity(values.to_numpy(), describe(name).unit).to(
            OTHER_UNITS.get(name, describe(name).unit)
        )
        for name, values in stars.items()
    }


def sky_coord(stars, without=()):
    keywords = ("ra", "dec", "distance", "pm_ra_cosdec", "pm_dec", "radial_velocity")
    pairs = zip(keywords, quantities(stars).values(), strict=True)
    return SkyCoord(**{keyword: values for keyword, values in pairs if keyword not in without})


FORMS = {
    "arrays": lambda stars: stars.to_numpy().T,
    "big-endian arrays": lambda stars: stars.to_numpy().T.astype(">f8"),
    "lists": lambda stars: stars.to_numpy().T.tolist(),
    "Series": lambda stars: [stars[name] for name in stars],
    "Quantities": lambda stars: quantities(stars).values(),
    "lists of Quantities": lambda stars: map(list, quantities(stars).values()),
    "Table": lambda stars: [Table(quantities(stars))],
    "Table without units": lambda stars: [Table.from_pandas(stars)],
    "QTable": lambda stars: [QTable(quantities(stars))],
    "SkyCoord": lambda stars: [sky_coord(stars)],
    "Galactic SkyCoord": lambda stars: [sky_coord(stars).galactic],
    "Galactocentric SkyCoord": lambda stars: [sky_coord(stars).galactocentric],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same(stars, form):
    assert_frame_equal(compute_orbits(*FORMS[form](stars)), compute_orbits(stars), rtol=1e-8)


@pytest.mark.parametrize(
    "v_rad",
    [
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        MaskedColumn([1000, 2000, 3000], mask=[0, 1, 0], unit="m/s"),
        Masked([1000, 2000, 3000] * units.m / units.s, mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, None, 3], dtype="float64[pyarrow]"),
        [1, None, 3],
    ],
    ids=lambda values: type(values).__name__,
)
def test_masked_values_are_missing(v_rad):
    orbits = compute_orbits(**STAR | {"v_rad": v_rad})
    assert list(orbits.orbit_status) == ["ok", "no radial velocity", "ok"]
    assert_frame_equal(orbits, compute_orbits(**STAR | {"v_rad": [1, np.nan, 3]}))


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
@pytest.mark.parametrize(
    ("without", "status"),
    [
        (["radial_velocity"], "no radial velocity"),
        (["pm_ra_cosdec", "pm_dec"], "no proper motion"),
        (["pm_ra_cosdec", "pm_dec", "radial_velocity"], "no proper motion"),
        (["distance"], "no distance"),
    ],
)
def test_what_a_sky_coord_lacks_is_missing(stars, without, status, frame):
    orbits = compute_orbits(sky_coord(stars, without).transform_to(frame))
    assert (orbits.orbit_status == status).all()


def test_uvw_give_the_same_orbits_as_the_motions_that_they_stand_for(stars):
    U, V, W = sky_coord(stars).galactic.velocity.d_xyz.to_value("km/s")
    table, expected = stars[["ra", "dec", "distance"]].assign(V=V, W=W), compute_orbits(stars)
    forms = [
        compute_orbits(table.assign(U=U), u_toward="centre"),
        compute_orbits(**table, U=-1000 * U * units.m / units.s, u_toward="anticentre"),
        # Only the star without a proper motion uses them.
        compute_orbits(
            stars.assign(pmra=stars.pmra.mask([True, False, False]), U=U * [1, 0, 0], V=V, W=W),
            u_toward="centre",
        ),
    ]
    for orbits in forms:
        assert_frame_equal(orbits, expected, rtol=1e-5)
    with pytest.raises(InputError, match="Say which way U points"):
        compute_orbits(table.assign(U=U))


def test_magnitudes_called_u_v_and_w_are_ignored_beside_a_motion(stars):
    stars.loc[0, "v_rad"] = np.nan
    assert_frame_equal(compute_orbits(stars.assign(U=12, V=11, W="faint")), compute_orbits(stars))


def test_errors_come_from_the_table_or_from_keywords(stars):
    expected = ["ok", "distance error above 100%", "ok"]
    errors = stars.distance.to_numpy() * [0.1, 2, 0.9]
    assert list(compute_orbits(stars.assign(e_distance=errors)).orbit_status) == expected
    assert list(compute_orbits(stars, e_distance=errors * 1000 * units.pc).orbit_status) == expected


def test_float32_is_computed_in_float64(stars):
    single = stars.astype(np.float32)
    assert_frame_equal(compute_orbits(single), compute_orbits(single.astype(float)), rtol=1e-14)


def test_inputs_are_left_alone(stars):
    arrays = stars.assign(v_rad=[-9999, 0, 1], dec=[0, 100, 0]).to_numpy().T.copy()
    before = arrays.copy()
    compute_orbits(*arrays)
    np.testing.assert_array_equal(arrays, before)


def test_the_index_is_kept(stars):
    stars.index = [7, 2, 2]
    assert list(compute_orbits(stars).index) == [7, 2, 2]
    assert list(compute_orbits(**stars).index) == [7, 2, 2]


@pytest.mark.parametrize("method", ["staeckel", "integrate"])
@pytest.mark.parametrize("size", [0, 1])
def test_columns_and_types(stars, size, method):
    orbits = compute_orbits(stars[:size], method=method)
    assert len(orbits) == size
    assert tuple(orbits) == ORBIT_COLUMNS
    assert [dtype.name for dtype in orbits.dtypes] == ["float64"] * 20 + ["category"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"distance": 1 * units.mas}, "distance as numbers in kpc"),
        ({"pmra": ["fast"]}, "pmra as numbers"),
        ({"ra": [1, 2], "dec": [1]}, "one length"),
        ({"ra": np.ones((2, 2))}, "1-D"),
        ({"v_rad": None}, "missing: v_rad"),
        ({"ra": pd.DataFrame([STAR])}, "alone"),
        ({"ra": pd.Series([1, 2]), "dec": pd.Series([1, 2], index=[1, 0])}, "different indexes"),
        ({"U": 1, "V": 2, "W": 3}, "Say which way U points"),
        ({"U": 1, "V": 2, "u_toward": "centre"}, "missing: W"),
        ({"U": 1, "V": 2, "W": 3, "u_toward": "lsr"}, "'centre' or 'anticentre'"),
        ({"method": "exact"}, "Unknown orbit method"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(InputError, match=message):
        compute_orbits(**STAR | change)


def test_a_table_must_have_every_coordinate(stars):
    with pytest.raises(InputError, match="missing: pmra, pmdec"):
        compute_orbits(stars.drop(columns=["pmra", "pmdec"]))


@pytest.mark.parametrize(
    "settings",
    [
        {"ro": 8000},
        {"ro": np.nan},
        {"vo": -220},
        {"zo": 20.8},
        {"solar_motion": (-11.1, 232.24, 7.25)},
        {"solar_motion": (11.1, 12.24, 7.25)},
        {"solar_motion": (-11.1, 12.24)},
        {"r0": 8},
    ],
    ids=str,
)
def test_frame_rejects_likely_mistakes(settings):
    with pytest.raises(ValidationError):
        Frame(**settings)


def test_frame_survives_json():
    frame = Frame(ro=8.2, solar_motion=(-10, 11, 7))
    assert Frame.model_validate_json(frame.model_dump_json()) == frame


def test_a_store_takes_no_carried_column_for_a_velocity(tmp_path):
    table = plant(40).table.assign(ra=100.0, dec=20.0, dist_kpc=1.0, U=13.0, V=12.0, W=11.0)
    table.to_csv(tmp_path / "stars.csv", index=False)
    settings = Settings(cuts="none", channels=(2,), carry=("U", "V", "W"))
    manifest = precompute(tmp_path / "stars.csv", tmp_path / "store", settings=settings)
    assert manifest.orbits == {"no proper motion": 40}
    store = open_store(tmp_path / "store")
    assert (store.column("V")[0], store.describe("V").unit) == (12, "")
    projected = project_catalog(store, tmp_path / "stars.csv", settings=settings).stars
    assert set(projected.orbit_status) == {"no proper motion"}


def test_columns_that_users_named_before_we_did_keep_their_names():
    # A saved view may define R_guide, and a store may carry a magnitude V.
    assert not any(map(is_ours, ["R_guide", "gal_b", "V", "e_ecc", "l", "b"]))
    assert [carried_name(name, []) for name in ("V", "b", "r_guide")] == ["V", "b", "cat_r_guide"]
