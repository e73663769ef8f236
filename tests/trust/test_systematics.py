"""Trends with stellar parameters, their removal, and what the alpha plane explains."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from decoded_app.cli import main
from decoded_app.dataset import Dataset
from decoded_app.figures.model_comparison import compared_patterns
from decoded_app.notebook import open_view
from decoded_app.state.actions import add_refit
from decoded_app.state.snapshot import Snapshot
from nmf_core import trust
from nmf_core.errors import InputError
from nmf_core.export import star_table
from nmf_core.projection import project_catalog
from nmf_core.selection import Expression
from tests.trust.planting import COLUMNS, QUIET_MARKER, build, plant, refitted

SLOPE = 1e-4
"""Of [Ca/H], in dex per K."""


@pytest.fixture(scope="module")
def tilted(tmp_path_factory):
    truth = plant(4000, marker=QUIET_MARKER)
    truth.table["ca_h"] += SLOPE * (truth.table["teff"] - 4600)
    return build(tmp_path_factory.mktemp("tilted"), truth)


def significance(store, model=None):
    table = trust.parameter_trends(store, model).table.set_index(["column", "parameter"])
    return table["slope"] / table["slope_error"]


def cubic(store):
    x, y = (store.column(name).astype(float) for name in ("fe_h", "mg_fe"))
    return np.column_stack([x**i * y**j for i in range(4) for j in range(4 - i)])


def test_a_planted_trend_is_found_in_its_element_and_parameter(tilted):
    found = trust.parameter_trends(tilted.store)
    strongest = found.table.loc[found.table["correlation"].abs().idxmax()]
    assert (strongest["label"], strongest["parameter"]) == ("Ca", "teff")
    # The fractions take up the rest.
    assert 0.7 * SLOPE < strongest["slope"] < SLOPE
    assert strongest["change"] == pytest.approx(strongest["slope"] * 0.9 * 1200, rel=0.02)
    curve = found.curves.query("column == 'ca_h_resid' and parameter == 'teff'")
    assert curve["stars"].sum() == 4000
    assert np.polyfit(curve["at"], curve["mean"], 1)[0] == pytest.approx(
        strongest["slope"], rel=0.03
    )
    assert significance(tilted.store).drop("teff", level="parameter").abs().max() < 4


def test_a_refit_removes_it(tilted):
    store = refitted(tilted.store, detrend=["teff"])
    assert significance(store, 3).abs().max() > 50
    assert significance(store, "R").abs().max() < 4
    ends = store.summary("R").corrections.subtracted(["Ca"], {"teff": [4100, 5100]})
    assert np.ptp(ends) == pytest.approx(1000 * SLOPE, rel=0.1)
    # 13 noisy elements, less 3 channels.
    assert np.mean(store.column("chi2", "R")) == pytest.approx(10, rel=0.05)
    assert np.mean(store.column("chi2", 3)) > 12


def with_log_g(n_stars):
    truth = plant(400)
    truth.table.loc[n_stars:, "logg"] = np.nan
    return truth


def test_a_correction_is_reported_with_the_number_of_stars_corrected(built, capsys):
    said = "logg trend removed from 300 of 400 stars"
    made = built(with_log_g(300), detrend=["logg"])
    assert star_table(made.store).attrs["trends_removed"] == [said]
    folder = str(made.store.path)
    for command in (["info", folder], ["export", folder, "-o", str(made.catalog) + ".csv"]):
        assert not main(command)
        assert said in capsys.readouterr().out
    assert said in " ".join(project_catalog(made.store, made.catalog).notes)
    store = refitted(made.store, n_channels=2)
    dataset = Dataset(store)
    chart = compared_patterns.chart(Snapshot.of(dataset), {"other_model": "R"})
    assert sum(said in note for note in chart.notes) == 2


def test_a_trend_that_would_stay_in_most_training_stars_is_refused(built):
    store = built(with_log_g(100)).store
    with pytest.raises(InputError, match="Only 100 of the 400 training stars have logg") as refusal:
        refitted(store, detrend=["logg"])
    advised = Expression(expression=str(refusal.value).rpartition(": ")[2])
    assert refitted(store, detrend=["logg"], selection=advised).summary("R").training_stars == 100
    with pytest.raises(InputError, match="Only 100 of the 400"):
        built(with_log_g(100), detrend=["logg"])


def test_a_saved_view_that_holds_such_a_refit_still_opens(built, tmp_path):
    store = built(with_log_g(100)).store
    recipe = trust.Recipe.of(store).changed(detrend=["logg"])
    view = open_view(store)
    add_refit(view.state, trust.refit(store, recipe, partial_trends=True))
    view.save(tmp_path / "view.json")
    reopened = open_view(store, file=tmp_path / "view.json")
    assert_allclose(reopened.state.store.fractions("R1"), view.state.store.fractions("R1"))


def test_without_a_trend_the_slopes_scatter_by_their_errors(large):
    slopes = [
        trust.parameter_trends(large.store, rows=rows).table.eval("slope / slope_error")
        for rows in np.arange(8000).reshape(8, -1)
    ]
    assert np.std(slopes) == pytest.approx(1, abs=0.12)
    assert np.abs(slopes).max() < 4


def test_a_parameter_that_only_follows_metallicity_is_no_trend(built):
    truth = plant(3000, marker=QUIET_MARKER)
    truth.table["teff"] += 3000 * truth.table.eval("mg_h - fe_h")
    store = built(truth).store
    assert np.abs(np.corrcoef(store.column("teff"), store.fractions().T)[0, 1:]).max() > 0.4
    assert significance(store).abs().max() < 4


@pytest.mark.parametrize("parameter", ["teff", "snr"])
def test_slopes_are_those_of_one_joint_least_squares_fit(tilted, parameter):
    store = tilted.store
    values = store.column(parameter).astype(float)
    design = np.column_stack([np.log10(values) if parameter == "snr" else values, cubic(store)])
    table = trust.parameter_trends(store, parameters=[parameter]).table
    columns = np.column_stack([store.column(name) for name in table["column"]])
    assert_allclose(table["slope"], np.linalg.lstsq(design, columns.astype(float))[0][0], rtol=1e-4)


def test_gaps_are_left_out_and_a_parameter_that_few_have_is_skipped(built):
    truth = plant(300)
    truth.table.loc[20:, "logg"] = np.nan
    truth.table.loc[:99, "ca_h"] = np.nan
    truth.table.loc[290:, "teff"] = np.nan
    store = built(truth).store
    found = trust.parameter_trends(store)
    assert found.skipped == ("logg",)
    stars = found.table.set_index(["parameter", "column"])["stars"]
    assert (stars["teff", "f1"], stars["teff", "ca_h_resid"], stars["snr", "f1"]) == (290, 190, 300)
    with pytest.raises(InputError, match="needs 50 training stars"):
        refitted(store, detrend=["logg"])


def test_the_planes_share_is_the_adjusted_r_squared_of_a_cubic(store):
    fractions = store.fractions(3).astype(float)
    left = np.linalg.lstsq(cubic(store), fractions)[1] / (len(store) - 10)
    table = trust.plane_share(store, 3).table
    assert_allclose(table["explained"], 1 - left / fractions.var(axis=0, ddof=1), atol=1e-6)
    assert_allclose(table["spread_left"], np.sqrt(left), rtol=1e-5)


def test_a_plane_that_belongs_to_other_stars_explains_nothing(built):
    truth = plant(1000)
    truth.table[["mg_h", "fe_h"]] = truth.table[["mg_h", "fe_h"]].to_numpy()[::-1]
    others = [name[:-2].capitalize() for name in COLUMNS if name not in ("mg_h", "fe_h")]
    store = built(truth, fit_elements=others).store
    assert_allclose(trust.plane_share(store).table["explained"], 0, atol=0.02)


def test_a_store_without_the_plane_is_refused(built):
    truth = plant(100)
    del truth.table["mg_h"], truth.table["e_mg_h"]
    store = built(truth).store
    for check in (trust.plane_share, trust.parameter_trends):
        with pytest.raises(InputError, match=r"needs \[Fe/H\] and \[Mg/Fe\]"):
            check(store)
