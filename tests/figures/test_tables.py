"""A table lists every row in the order asked for, and a star's panel has that star's numbers."""

import numpy as np
import pandas as pd
import pytest

from decoded_app.charts.table_view import Arrangement, TableView
from decoded_app.figures.figure import read_arrangement
from decoded_app.figures.own_stars import upload_summary
from decoded_app.figures.star_details import selection_table, star_summary
from decoded_app.state.uploads import Upload
from nmf_core import open_store
from tests.figures.test_figures import view_of


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture(scope="module")
def shown(store, small_store):
    stars = pd.read_parquet(small_store / "stars.parquet")
    return stars[store.passing() & (stars.fe_h > -0.5)]


def names(table):
    return [column.name for column in table.columns]


@pytest.mark.parametrize("name", ["age", "star_id"])
@pytest.mark.parametrize("descending", [0, 1])
def test_rows_are_sorted_with_missing_values_last(store, shown, name, descending):
    table = selection_table(view_of(store, "fe_h > -0.5").state.snapshot)
    table = table.arranged(Arrangement(name, descending))
    expected = shown.sort_values(name, ascending=not descending, kind="stable")
    assert shown.age.isna().any()
    assert list(table.stars[table.order]) == list(expected.index)
    assert [row[0] for row in table.rows(len(shown) - 3)] == list(expected.star_id[-3:])


def test_the_options_of_a_released_view_open_the_same_rows(store, shown):
    view = view_of(store, "fe_h > -0.5")
    view.state.options = {"sort": "teff", "descending": 1, "table_page": 3, "also_list": "teff"}
    table = view.chart("table").table_view
    (row,) = table.rows(table.first_row, table.first_row + 1)
    star = shown.sort_values("teff", ascending=False, kind="stable").iloc[75]
    assert (row[0], row[-1]) == (star.star_id, f"{star.teff:,.0f}")
    assert view.chart("table", table_page=10**9).table_view.first_row > len(shown) - 26
    assert read_arrangement(view.state.options, "two_subsets") == Arrangement()


def test_any_column_is_added_and_removed(store, shown):
    table = selection_table(view_of(store, "fe_h > -0.5").state.snapshot)
    chosen = Arrangement().adding("ra").adding("f9").adding("=2 * teff").adding("orbit_status")
    changed = table.arranged(chosen.sorted_by("R").removing("R"))
    assert names(changed)[-3:] == ["ra", "=2 * teff", "orbit_status"]
    assert set(names(table)) - set(names(changed)) == {"R"} and not changed.arrangement.sort
    star = shown.iloc[0]
    assert changed.rows(0, 1)[0][-3:] == [f"{star.ra:.5f}", f"{2 * star.teff:,.0f}", "ok"]
    assert "R" in names(table.arranged(changed.arrangement.adding("R")))


def test_numbers_keep_their_digits_and_errors():
    cells = {"tiny": [1.234e-5, np.nan], "x": [-0.00001, 2.0], "x_error": [0.0012, np.nan]}
    assert TableView.of(pd.DataFrame(cells)).rows() == [
        ["0.000012", "0.0000 ± 0.0012"],
        ["–", "2.0000"],
    ]


def test_a_comparison_takes_any_column(store, shown):
    chart = view_of(store, "fe_h > -0.5").chart("two_subsets", also_compare="teff\nno_such")
    row = chart.tables["comparison"].set_index("name").loc["teff"]
    assert row.mean_first == pytest.approx(shown.teff.mean())
    assert len(chart.table_view) == len(chart.tables["comparison"]) > 20
    assert chart.plots[-1].x.names == ("T_eff",)


def test_an_upload_is_listed_whole_and_its_star_matches_the_stores(store):
    view = view_of(store, "fe_h > 5")
    columns = [f"{e}{x.lower()}_h" for x in store.elements for e in ("", "e_")]
    own = store.stars[["star_id", *columns]].head(210)
    view.state.uploads = (Upload("own.csv", own.to_csv(index=False).encode()),)
    table = view.chart("guest_fits").table_view.arranged(Arrangement("ce_h", also_list="ce_h"))
    assert len(table) == 210 and table.actions[table.order[0]]["row"] == own.ce_h.idxmin()

    view.state.options = {"star": 205, "own_star": 205}
    stored, uploaded = star_summary(view.state.snapshot), upload_summary(view.state.snapshot)
    assert stored.name == uploaded.name == own.star_id[205]
    assert stored.notes == ["This star is not in the selection."]
    for star in (stored, uploaded):
        values = [value for _, _, value, _ in star.fractions]
        np.testing.assert_allclose(values, np.asarray(store.fractions())[205], atol=1e-3)
        np.testing.assert_allclose(star.fit.generated, stored.fit.generated, atol=1e-3)
