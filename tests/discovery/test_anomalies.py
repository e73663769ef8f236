"""Planted anomalies are found at their size, and a sample without any shows none."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nmf_core import InputError, open_store
from nmf_core.anomalies.conditionals import HIDDEN, leave_each_out
from nmf_core.anomalies.regression import AnomalyFinder, robust_scatter
from nmf_core.channels.measurements import Measurements
from nmf_core.discovery import anomaly_trends, star_anomalies, unusual_stars
from nmf_core.export import star_table
from nmf_core.precompute import store_in_memory
from nmf_core.selection import Scope, where
from nmf_core.settings import Settings
from tests.discovery.samples import CE, ERRORS, SYMBOLS, store_of, two_process_stars

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GIANTS_SCATTER = np.array([16, 18, 31, 17, 42, 51, 19, 36, 27, 13, 42, 18, 83]) / 1000
"""Of a least-squares regression on the other elements and their squares."""


def assess(values, sigma):
    return AnomalyFinder(Measurements.of(values, sigma)).assess(slice(None))


def plant(values, sizes, each):
    """Shift `each` stars up and `each` down in every element. Return the array, and which."""
    count = 2 * each * len(sizes)
    rows = np.random.default_rng(5).choice(len(values), count, replace=False)
    elements, signs = np.arange(count) % len(sizes), np.repeat([1, -1], count // 2)
    changed = values.copy()
    changed[rows, elements] += signs * sizes[elements]
    kept = np.isfinite(changed[rows, elements])
    return changed, rows[kept], elements[kept], signs[kept]


def outranks(sigmas, rows, elements):
    """Whether each planted anomaly is larger in size than 98% of the others of its element."""
    others = np.abs(np.delete(sigmas, rows, axis=1))
    return np.abs(sigmas[elements, rows]) > np.nanpercentile(others, 98, axis=1)[elements]


def test_the_kernel_conditions_a_gaussian_as_the_textbook_does():
    rng = np.random.default_rng(0)
    root = rng.normal(0, 0.1, (6, 6))
    covariance, deviations = root @ root.T, rng.normal(0, 0.2, (6, 70))
    noise = rng.uniform(1e-4, 1e-2, (6, 70))
    gaps = rng.random((6, 70)) < 0.2
    deviations[gaps], noise[gaps] = 0, HIDDEN
    nothing = np.zeros((6, 7, 3)), np.tile([-9.0, 9.0], (7, 1))
    found = leave_each_out(covariance, *nothing, deviations, noise, np.empty((0, 0, 0)))
    for j, star in np.ndindex(6, 70):
        others = ~gaps[:, star] & (np.arange(6) != j)
        own = (covariance + np.diag(noise[:, star]))[np.ix_(others, others)]
        slopes = np.linalg.solve(own, covariance[others, j])
        expected = (
            slopes @ deviations[others, star],
            covariance[j, j] - slopes @ covariance[others, j],
        )
        assert_allclose(found[:2, j, star], expected, rtol=0.01, atol=3e-4)


@pytest.mark.parametrize(("count", "missing"), [(6000, 0), (6000, 0.3), (400, 0.1), (70, 0)])
def test_a_sample_without_anomalies_gives_unit_gaussians(count, missing):
    values, sigma, _ = two_process_stars(count, missing=missing)
    sigmas = assess(values, sigma).sigmas
    judged = np.isfinite(values) & (np.isfinite(values).sum(axis=1, keepdims=True) >= 3)
    assert_array_equal(np.isfinite(sigmas.T), judged)
    assert np.nanstd(sigmas) == pytest.approx(1, abs=0.1)
    assert np.nanmax(np.abs(sigmas)) < 5.5
    assert np.mean(np.abs(sigmas) > 3) < 0.01


@pytest.mark.parametrize("missing", [0, 0.2])
def test_planted_anomalies_are_found_at_their_size_and_spare_the_other_elements(missing):
    values, sigma, _ = two_process_stars(6000, missing=missing)
    sizes = 6 * robust_scatter(assess(values, sigma).excess)
    changed, rows, elements, signs = plant(values, sizes, each=25)  # one star in twelve
    found = assess(changed, sigma)
    passed = outranks(found.sigmas, rows, elements)
    for j, sign in np.ndindex(len(SYMBOLS), 2):
        own = (elements == j) & (signs == 1 - 2 * sign)
        excess = np.median(signs[own] * found.excess[j, rows[own]])
        assert excess == pytest.approx(sizes[j], rel=0.15)
    assert all(passed[elements == j].mean() >= 0.9 for j in range(len(SYMBOLS)))
    assert np.median(signs * found.sigmas[elements, rows]) == pytest.approx(6, rel=0.1)
    others = found.sigmas[:, rows]
    others[elements, np.arange(len(rows))] = np.nan
    assert np.nanstd(others) < 1.15


def test_gross_outliers_do_not_bend_the_regression():
    values, sigma, _ = two_process_stars(5000)
    changed, rows, *_ = plant(values, np.full(len(SYMBOLS), 1.0), each=20)
    before, after = (np.delete(assess(v, sigma).sigmas, rows, axis=1) for v in (values, changed))
    assert np.std(after - before) < 0.15


def test_two_anomalies_in_one_star_are_both_found():
    values, sigma, _ = two_process_stars(2000)
    values[:20, [2, CE]] += 0.3, 0.7
    found = assess(values, sigma)
    assert_allclose(np.median(found.excess[[2, CE], :20], axis=1), [0.3, 0.7], rtol=0.1)
    assert np.abs(np.delete(found.sigmas[:, :20], [2, CE], axis=0)).max() < 4


def test_a_large_error_is_no_anomaly_in_that_element_or_any_other():
    values, sigma, _ = two_process_stars(5000)
    sigma[:100, 1] = 0.3
    values[:100, 1] += np.random.default_rng(1).normal(0, 0.3, 100)
    sigmas = assess(values, sigma).sigmas[:, :100]
    assert np.abs(sigmas).max() < 4.5
    assert sigmas[1].std() == pytest.approx(1, abs=0.25)


def test_stars_far_beyond_the_sample_are_not_anomalous_for_that_alone():
    values, sigma, _ = two_process_stars(5000)
    poor = two_process_stars(400, seed=1, low=-2.5)[0]
    values[:5] = poor[poor[:, 1] < -1.8][:5]
    values[0, CE] += 1.5
    store = store_of(values, sigma)
    assert np.abs(store.column("anomaly")[1:5]).max() < 4
    (listed,) = unusual_stars(store, "Ce", "high", np.arange(5), 1).to_dict("records")
    assert (listed["row"], listed["caution"]) == (0, "outside the sample")


@pytest.fixture(scope="module")
def artefact():
    """Al is too high in some cool stars, and Ce in stars of any kind. There is no S/N."""
    values, sigma, _ = two_process_stars(3000)
    rng = np.random.default_rng(2)
    teff, logg = rng.uniform(4000, 5200, 3000), rng.uniform(1, 3.5, 3000)
    values[teff < 4030, 2] += 8 * ERRORS[2]
    values[:60, CE] += np.linspace(1.2, 0.4, 60)
    return store_of(values, sigma, teff=teff, logg=logg)


def test_an_anomaly_that_goes_with_temperature_is_flagged_and_no_other(artefact):
    verdicts = {
        (x, sign): list(anomaly_trends(artefact, x, sign)["verdict"])
        for x in SYMBOLS
        for sign in ("high", "low")
    }
    assert verdicts.pop(("Al", "high")) == ["goes with", "no sign", "not checked"]
    assert {tuple(own) for own in verdicts.values()} == {("no sign", "no sign", "not checked")}
    assert set(unusual_stars(artefact, "Al", "high", count=40)["caution"]) == {
        "common at this T_eff"
    }
    assert set(unusual_stars(artefact, "Ce", "high", count=40)["caution"]) == {""}


@pytest.mark.parametrize("element", [None, "ce"])
@pytest.mark.parametrize("sign", ["high", "low", "either"])
def test_the_list_and_its_ranks_are_those_of_a_plain_sort(artefact, element, sign):
    sigmas = np.array([artefact.column(f"{x.lower()}_h_anomaly") for x in SYMBOLS])
    sizes = {"high": sigmas, "low": -sigmas, "either": np.abs(sigmas)}[sign]
    sizes = sizes[CE] if element else sizes.max(axis=0)
    odd = np.arange(1, 3000, 2)
    found = unusual_stars(artefact, element, sign, odd, 30)
    assert_array_equal(found["row"], odd[np.argsort(-sizes[odd])[:30]])
    for star in found.to_dict("records"):
        own = np.sign(star["anomaly"]) * sigmas[SYMBOLS.index(star["element"])]
        assert star["rank"] == np.count_nonzero(own >= own[star["row"]])
        assert star["excess"] / star["scatter"] == pytest.approx(star["anomaly"], rel=1e-4)
    pattern = star_anomalies(artefact, star["row"]).set_index("element").loc[star["element"]]
    assert (pattern["rank"], pattern["anomaly"]) == (star["rank"], star["anomaly"])
    largest = np.take_along_axis(sigmas, np.abs(sigmas).argmax(axis=0)[None], 0)[0]
    assert_array_equal(artefact.column("anomaly"), largest)


def test_an_export_holds_an_anomaly_only_if_it_is_named_or_selected_on(artefact):
    assert not star_table(artefact, k=2).filter(regex="anomaly|^A_|process").size
    selection = where("ce_h_anomaly > 8", Scope(artefact))
    table = star_table(artefact, k=2, selection=selection, columns=["default", "A_Ia"])
    assert 20 < len(table) <= 60
    assert (table["ce_h_anomaly"] > 8).all() and (table["A_Ia"] > 0).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"element": "Eu"}, "no Eu"), ({"sign": "up"}, "sign must be"), ({"count": 0}, "count")],
)
def test_a_bad_argument_is_refused(artefact, arguments, cause):
    with pytest.raises(InputError, match=cause):
        unusual_stars(artefact, **arguments)


def test_a_store_of_few_stars_has_no_anomalies_and_says_why():
    store = store_of(*two_process_stars(40)[:2])
    assert "anomaly" not in store.column_names()
    with pytest.raises(InputError, match="needs 50 stars"):
        unusual_stars(store)


def test_an_element_that_few_stars_have_gets_no_anomaly():
    values, sigma, _ = two_process_stars(300)
    values[20:, CE] = np.nan
    store = store_of(values, sigma)
    assert np.isnan(store.column("ce_h_anomaly")).all()
    assert np.isfinite(store.column("anomaly")).all()
    assert unusual_stars(store, "Ce").empty


def test_a_released_store_has_the_columns():
    store = open_store(Path(__file__).parents[1] / "released/store_v1")
    assert 0.5 < np.nanstd(store.column("mn_h_anomaly")) < 2
    assert np.nanmedian(np.abs(np.log10(store.column("A_cc")) - store.column("mg_h"))) < 0.03


def test_the_giants_reach_the_reference_scatters_and_show_planted_anomalies(giants_store):
    values, sigma = open_store(giants_store).measurements().read()
    found = assess(values, sigma)
    assert (robust_scatter(found.excess) < GIANTS_SCATTER).all()
    assert_allclose(robust_scatter(found.sigmas), 1, atol=0.03)

    changed, rows, elements, signs = plant(values, 6 * GIANTS_SCATTER, each=100)
    before, found = found, assess(changed, sigma)
    sizes = signs * (found.excess - before.excess)[elements, rows] / GIANTS_SCATTER[elements]
    assert_allclose([np.median(sizes[elements == j]) for j in range(13)], 6, rtol=0.02)
    assert outranks(found.sigmas, rows, elements).mean() > 0.9
    # The list is by element and sign. A tenth of the giants measure O too poorly to show 0.1 dex.
    others = np.delete(found.sigmas, rows, axis=1)
    low, high = np.nanpercentile(others, [2, 98], axis=1)[:, elements]
    passed = signs * found.sigmas[elements, rows] > np.where(signs > 0, high, -low)
    shares = [passed[elements == j].mean() for j in range(13)]
    assert min(shares[1:]) > 0.9 and shares[0] > 0.85


@pytest.mark.parametrize("name", ["galah_dr3_halo.fits", "apogee_dr17_halo.fits"])
def test_halo_stars_with_gaps_are_judged_like_those_without(real_data, name):
    store = store_in_memory(real_data / name, settings=Settings(cuts="none", channels=(2,)))
    sigmas = store.on_demand.anomalies()
    complete = np.isfinite(sigmas).all(axis=0)
    for stars in (complete, ~complete):
        assert robust_scatter(sigmas[:, stars].reshape(1, -1))[0] == pytest.approx(1, abs=0.15)
