from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from nmf_core.analysis import Bins, disc_residuals, radial_modes
from nmf_core.errors import InputError

A, B = np.array([0.02, 0.15, 0.08]), np.array([0.1, 0.9, 2.3])
AMPLITUDES = np.array([[0.5, 0.2, 0.05], [0.3, -0.3, 0.03], [0.2, 0.1, -0.08], [0.1, 0.2, 0.06]])


def waves(radii, a, b):
    return np.exp(-np.outer(radii, a)) * np.cos(np.outer(radii, b))


def at_centres(rng, stars=40_000):
    return rng.choice(np.arange(3.25, 16, 0.5), stars)


def best(found, basis):
    scores = found.scores[found.scores.basis == basis]
    return scores.loc[scores.bic.idxmin()]


@pytest.fixture(scope="module")
def stars():
    rng = np.random.default_rng(3)
    R = at_centres(rng)
    R = np.append(R[R != 12.25], [19.25] * 19)
    return R, waves(R, A, B) @ AMPLITUDES.T + rng.normal(0, 0.05, (len(R), 4))


@pytest.fixture(scope="module")
def found(stars):
    return radial_modes(*stars)


def test_planted_modes_are_recovered_and_preferred(found):
    modes = found.modes(3)
    assert_allclose(modes.a, np.tile(A, 4), atol=0.01)
    assert_allclose(modes.b, np.tile(B, 4), atol=0.005)
    assert_allclose(modes.amplitude, AMPLITUDES.ravel(), atol=0.015)
    assert best(found, "shared").n_modes == 3
    assert best(found, "shared").bic < best(found, "separate").bic


def test_the_profile_equals_pandas_and_skips_thin_bins(stars, found):
    R, fractions = stars
    slow = pd.Series(fractions[:, 1]).groupby(R).agg(["mean", "sem"]).drop(19.25)
    bins = found.profile[found.profile.name == "f2"]
    assert_allclose(bins[["R", "mean", "error"]], slow.reset_index())
    assert found.stars == len(R) - 19


def test_curves_follow_the_truth_and_break_at_unfitted_bins(found):
    curve = found.curves(3).query("name == 'f1'")
    gap = (curve.R > 11.75) & (curve.R < 12.75)
    truth = np.where(gap, np.nan, waves(curve.R, A, B) @ AMPLITUDES[0])
    assert_allclose(curve.model, truth, atol=0.003)


def test_the_fit_and_its_scores_equal_scipy_started_at_the_truth(found):
    means, errors = (found.profile[name].to_numpy().reshape(4, -1) for name in ("mean", "error"))

    def pulls(p):
        model = p[6:].reshape(4, 3) @ waves(found.radii, p[:3], p[3:6]).T
        return ((means - model) / errors).ravel()

    chi2 = 2 * least_squares(pulls, np.concatenate([A, B, AMPLITUDES.ravel()])).cost
    row = found.scores.set_index(["basis", "n_modes"]).loc["shared", 3]
    expected = [18, chi2, chi2 / (100 - 18), chi2 + 36, chi2 + 18 * np.log(100)]
    assert_allclose(row, expected, rtol=1e-4)


def test_more_freedom_never_fits_worse_and_modes_stay_below_nyquist(found):
    chi2 = found.scores.pivot(index="n_modes", columns="basis", values="chi2")
    assert found.most_modes() == 9
    assert (chi2.diff().dropna() < 1e-3).all(axis=None)
    assert (chi2.dropna().separate < chi2.dropna().shared + 1e-3).all()
    assert all(fit.b.max() < np.pi / 0.5 and fit.a.min() >= 0 for fit in found.fits.values())


def test_results_repeat_from_several_threads(stars):
    alone = radial_modes(*stars, most_modes=4)
    with ThreadPoolExecutor(2) as pool:
        for again in pool.map(lambda _: radial_modes(*stars, most_modes=4), range(2)):
            assert again.scores.equals(alone.scores)


def test_unrelated_channels_prefer_a_basis_each(rng):
    R = at_centres(rng)
    fractions = 0.1 * waves(R, [0.05] * 4, [0.5, 1.2, 2.1, 3.3]) + rng.normal(0, 0.05, (len(R), 4))
    found = radial_modes(R, fractions, most_modes=5)
    assert best(found, "separate").n_modes == 1
    assert best(found, "separate").bic < best(found, "shared").bic


def test_flat_profiles_need_one_mode(rng):
    R = rng.uniform(3, 16, 40_000)
    found = radial_modes(R, rng.dirichlet([4, 3, 2, 1], len(R)), most_modes=4, separate=False)
    assert best(found, "shared").n_modes == 1


def test_few_bins_allow_few_modes_and_an_absent_channel_keeps_a_finite_weight(rng):
    R = rng.uniform(6, 10, 800)
    fractions = rng.dirichlet([4, 3, 2, 1], len(R))
    fractions[R < 6.5, 3] = 0
    found = radial_modes(R, fractions)
    assert np.isfinite(found.scores.chi2).all()
    with pytest.raises(InputError, match="8 radial bins were fitted with up to 4"):
        found.curves(5)


def test_a_planted_azimuthal_pattern_is_all_that_is_left_in_the_plane(rng):
    x, y = rng.uniform(6, 12, 100_000), rng.uniform(-3, 3, 100_000)
    R = np.hypot(x, y)
    fractions = waves(R, A[:2], B[:2]) @ AMPLITUDES[:, :2].T + rng.normal(0, 0.03, (len(R), 4))
    fractions[:, 0] += 0.02 * np.sign(y)
    fe_h = 0.5 - 0.06 * R + rng.normal(0, 0.05, len(R))
    modes = radial_modes(R, fractions, most_modes=3, separate=False)
    grid = {"x_bins": Bins(3, 6, 12), "y_bins": Bins(2, -3, 3)}
    found = disc_residuals(x, y, fractions, modes, fe_h, n_modes=3, **grid)
    assert found.gradient == pytest.approx(-0.06, abs=0.001)
    assert_allclose(found.maps.pop("f1").values, [[-0.02] * 3, [0.02] * 3], atol=0.003)
    assert list(found.maps) == ["fe_h", "f2", "f3", "f4"]
    assert max(np.abs(each.values).max() for each in found.maps.values()) < 0.003


@pytest.fixture(scope="module")
def five_modes():
    """A profile on which fits of 3 modes, and of 7 or more, have many close minima."""
    rng = np.random.default_rng(1)
    R = rng.choice(np.arange(2.25, 18, 0.5), 40_000)
    profile = waves(R, rng.uniform(0, 0.2, 5), rng.uniform(0, 3, 5)) @ rng.normal(0, 0.1, (5, 4))
    return R, profile + rng.normal(0, 0.05, profile.shape)


def test_every_seed_finds_the_same_minimum_at_every_number_of_modes(five_modes):
    runs = [radial_modes(*five_modes, separate=False, seed=seed) for seed in range(3)]
    chi2 = np.array([run.scores.chi2 for run in runs])
    assert chi2.shape == (3, 9)
    assert np.ptp(chi2, axis=0).max() < 1


def test_no_start_of_scipy_finds_a_lower_minimum(five_modes, rng):
    found = radial_modes(*five_modes, most_modes=3, separate=False)
    means, errors = (found.profile[name].to_numpy().reshape(4, -1) for name in ("mean", "error"))

    def pulls(p):
        designs = waves(found.radii, p[:3], p[3:]) / errors[..., None]
        targets = (means / errors)[..., None]
        return (targets - designs @ np.linalg.pinv(designs) @ targets).ravel()

    starts = rng.uniform(0, [0.2] * 3 + [3] * 3, (25, 6))
    costs = [least_squares(pulls, start, bounds=(0, 5), max_nfev=25).cost for start in starts]
    assert found.fit(3).chi2 < 2 * min(costs) + 1


def test_modes_do_not_merge_into_huge_amplitudes_that_cancel(rng):
    R = at_centres(rng)
    parabolas = 0.25 + np.outer((R - 9) ** 2, [0.002, -0.002, 0.001, -0.001])
    found = radial_modes(R, rng.normal(parabolas, 0.02), most_modes=4, separate=False)
    assert max(np.abs(fit.amplitudes).max() for fit in found.fits.values()) < 100
    assert found.scores.chi2_red.min() < 1.5
