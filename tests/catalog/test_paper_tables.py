"""Tables as papers print them: ions, log epsilon, bare symbols, and a row for each element."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nmf_core.catalog import Requirements, SampleSettings, review_table, select_stars
from nmf_core.catalog.abundance_scales import SOLAR_ABUNDANCES
from nmf_core.errors import AdvisedError, InputError

SUN = {"O": 8.69, "Mg": 7.60, "Si": 7.51, "S": 7.12, "Ca": 6.34, "Ti": 4.95, "V": 3.93}
SUN |= {"Fe": 7.50, "Ni": 6.22, "Ce": 1.58}
"""Asplund et al. 2009."""
NO_CUTS = 'cuts = "none"\n'
STARS = 14


def planted(low=-0.9, high=0.2):
    """The true [X/H] of some stars, by element."""
    random = np.random.default_rng(1)
    iron = np.linspace(low, high, STARS)
    ratios = {x: random.normal(0.1, 0.03, STARS) * (x != "Fe") for x in SUN}
    return pd.DataFrame({x: iron + ratio for x, ratio in ratios.items()}).round(2)


def printed(truth, value, error="e_{}", scale="h", stage=""):
    """A table in which `value` names each species' column, and `error` names its error."""
    table = {"Star": [f"HD {n + 1}" for n in range(len(truth))]}
    for x in truth:
        name = value.format(x + stage)
        offset = {"h": 0, "fe": -truth["Fe"] * (x != "Fe"), "logeps": SUN[x]}[scale]
        if x == "Fe" and scale == "fe":
            name = name.replace("/Fe", "/H").replace("_Fe_", "_H_").replace("_fe", "_h")
        table[name] = (truth[x] + offset).round(2)
        table[error.format(name, x + stage)] = 0.05
    return pd.DataFrame(table)


def assert_read(sample, truth):
    assert set(sample.elements) == set(truth)
    for x in truth:
        assert_allclose(sample.stars[f"{x.lower()}_h"], truth[x], atol=1e-6, err_msg=x)
        assert_allclose(sample.stars[f"e_{x.lower()}_h"].dropna(), 0.05, rtol=1e-6)


def said(sample):
    return " ".join(sample.notes + sample.warnings)


@pytest.fixture
def read(configured):
    return lambda table, toml="": configured(table, NO_CUTS + toml)


@pytest.mark.parametrize(
    ("value", "error", "scale", "stage"),
    [
        ("[{}/H]", "e_{}", "h", "I"),
        ("[{}/Fe]", "e_{}", "fe", " II"),
        ("[{}/H]", "e_{}", "h", "II"),
        ("__{}_H_", "e_{}", "h", "I"),
        ("{}_fe", "{}_err", "fe", "2"),
        ("[{}/Fe]", "err{1}", "fe", ""),
        ("[{}/H]", "sig_{1}", "h", "I"),
        ("[{}/H]", "\N{GREEK SMALL LETTER SIGMA}({1})", "h", ""),
        ("A({})", "e_{}", "logeps", ""),
        ("A({})", "e{}", "logeps", " I"),
        ("A_{}", "{}_err", "logeps", ""),
        ("logeps({})", "e_{}", "logeps", "I"),
        ("log(eps({}))", "e_{}", "logeps", ""),
        ("log ε({})", "e_{1}", "logeps", ""),
        ("logeps{}", "e_{}", "logeps", "1"),
        ("eps{}", "e_{}", "logeps", ""),
        ("{}", "e_{}", "logeps", "1"),
        ("{}", "err{}", "logeps", ""),
        ("{}", "{}_err", "h", ""),
        ("{}", "e_{}", "h", "I"),
        ("{}", "e{}", "fe", ""),
    ],
)
def test_each_spelling_gives_the_planted_values(read, value, error, scale, stage):
    truth = planted()
    sample = read(printed(truth, value, error, scale, stage))
    assert_read(sample, truth)
    assert sample.stars["star_id"][1] == "HD 2"


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_ions_in_one_letter_case(read, case):
    truth = planted()
    assert_read(read(printed(truth, "{}_H", stage="I").rename(columns=case)), truth)
    table = printed(truth, "{}", scale="logeps", stage="1")
    assert_read(read(table.rename(columns=case)), truth)


def test_neutral_nitrogen_is_no_nickel(read):
    table = printed(planted(), "[{}/H]", stage="I")
    table = table.rename(columns=lambda name: name.replace("NiI", "NI"))
    assert "Ni" not in read(table).elements
    assert_allclose(read(table, 'elements = ["N"]').stars["n_h"], planted()["Ni"], atol=1e-6)


@pytest.mark.parametrize("scale", ["h", "fe", "logeps"])
def test_bare_symbols_of_a_few_halo_stars(read, scale):
    truth = planted(-3.6, -2.8)[:3]
    assert_read(read(printed(truth, "{}", scale=scale)), truth)


@pytest.mark.parametrize("scale", ["h", "fe"])
def test_bare_symbols_of_solar_twins_take_one_line(read, scale):
    truth = planted(-0.05, 0.05)
    table = printed(truth, "{}", scale=scale)
    with pytest.raises(AdvisedError, match=r"may be \[X/H\] or \[X/Fe\]") as raised:
        read(table)
    assert_read(read(table, raised.value.advice.settings.replace("?", scale)), truth)
    assert_read(read(table, f'columns.mg_{scale} = "Mg"'), truth)


def test_a_faulty_cell_under_a_bare_symbol_is_named(read):
    table = printed(planted(), "{}", scale="logeps").astype({"Fe": str})
    table.loc[0, "Fe"] = "about 7"
    with pytest.raises(InputError, match="column Fe holds 'about 7'"):
        read(table)


def test_magnitudes_counts_and_scatters_are_no_abundances(read):
    truth = planted().drop(columns=["O", "S", "V"])
    table = printed(truth, "{}", scale="logeps")
    others = {"V": np.linspace(3, 9, STARS), "e_V": 0.01, "K [mag]": 5.0, "A(V)": 0.1, "b": 30.0}
    others |= {f"{prefix}_{x}": 0.12 for prefix in "so" for x in truth} | {"[a/Fe]": 0.2}
    sample = read(table.assign(**others))
    assert_read(sample, truth)
    assert "were taken as errors" not in said(sample)


def test_of_two_stages_the_neutral_is_used_unless_fewer_stars_have_it(read):
    truth = planted()
    table = printed(truth, "[{}/H]", stage="I")
    table["[TiII/H]"], table["e_[TiII/H]"] = truth["Ti"] + 0.3, 0.05
    sample = read(table)
    assert_read(sample, truth)
    assert "[TiI/H], not [TiII/H]" in said(sample)
    ionised = truth.assign(Ti=truth["Ti"] + 0.3)
    assert_read(read(table, 'columns.ti_h = "[TiII/H]"'), ionised)
    table["l_[TiI/H]"] = ["<"] + [""] * (STARS - 1)
    assert_read(read(table), ionised)
    table.loc[[1, 2], "[TiII/H]"] = np.nan
    assert "[TiI/H], not [TiII/H] (stars with only that: 1)" in said(read(table))


@pytest.mark.parametrize(
    ("name", "toml", "is_over_fe_ii"),
    [
        ("[TiII/Fe]", "", False),
        ("[TiII/Fe]", 'ions_over = "Fe II"', True),
        ("[TiII/FeII]", "", True),
        ("[Ti II/Fe I]", 'ions_over = "Fe II"', False),
        ("[TiII/FeII]", 'columns.fe_h = "[FeI/H]"', True),
    ],
)
def test_a_ratio_gets_the_iron_that_it_is_relative_to(read, name, toml, is_over_fe_ii):
    truth = planted()
    table = printed(truth.drop(columns="Ti"), "[{}/Fe]", scale="fe", stage="I")
    table["[FeII/H]"], table["e_[FeII/H]"] = truth["Fe"] + 0.2, 0.05
    table[name], table[f"e_{name}"] = truth["Ti"] - truth["Fe"] - 0.2 * is_over_fe_ii, 0.05
    sample = read(table, toml)
    assert_read(sample, truth)
    assert f"{'[FeII/H]' if is_over_fe_ii else '[FeI/H]'} to {name}" in said(sample)


def test_the_solar_scale_is_chosen_and_recorded(read):
    assert {x: SOLAR_ABUNDANCES["asplund2009"][x] for x in SUN} == SUN
    truth = planted()
    sample = read(printed(truth, "A({})", scale="logeps"), 'solar_scale = "grevesse2007"')
    assert_allclose(sample.stars["mg_h"], truth["Mg"] + 7.60 - 7.53, atol=1e-6)
    assert sample.readings[0].columns["mg_h"].source == "A(Mg) - 7.53"
    assert "grevesse2007" in said(sample)


def test_limits_and_placeholders_under_other_names(read):
    truth = planted()
    table = printed(truth, "A({})", scale="logeps")
    table.insert(table.columns.get_loc("A(Ce)"), "l_logeps", ["<"] + [""] * (STARS - 1))
    table["[Ca/H]"], table["l_A(Ca)"] = truth["Ca"], ["", "<"] + [""] * (STARS - 2)
    table.loc[2, "A(O)"] = 9.99
    truth.loc[0, "Ce"] = truth.loc[1, "Ca"] = truth.loc[2, "O"] = np.nan
    assert_read(read(table), truth)


def test_log_epsilon_mapped_as_a_ratio_stops_with_lines_that_work(read):
    truth = planted(-4.2, -3.2)
    table = printed(truth, "{}_abs", scale="logeps")
    lines = "\n".join(f'{x.lower()}_h = "{x}_abs"' for x in truth)
    with pytest.raises(AdvisedError, match=r"column O_abs cannot be \[O/H\]") as raised:
        read(table, f"[columns]\n{lines}")
    assert_read(read(table, raised.value.advice.settings), truth)


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("[Ca/Fe]", -2.6, r"cannot be \[Ca/Fe\]"),
        ("[Mg/Fe]", 5.2, r"cannot be \[Mg/Fe\]"),
        ("[Fe/H]", 4.6, r"cannot be \[Fe/H\]"),
        ("e_[Mg/Fe]", 3, "cannot be an error in dex"),
    ],
)
def test_a_column_that_cannot_be_what_it_is_named_stops_the_run(read, column, values, cause):
    table = printed(planted(-3, -2.6), "[{}/Fe]", scale="fe").assign(**{column: values})
    with pytest.raises(AdvisedError, match=cause) as raised:
        read(table)
    lines = raised.value.advice.settings.replace('"?"', "{ value = 0.1 }")
    assert len(read(table, lines).stars) == STARS


def test_a_table_without_errors_takes_one_line(read):
    truth = planted()
    table = printed(truth, "[{}/H]").filter(regex="^[^e]")
    with pytest.raises(AdvisedError, match="no error column") as raised:
        read(table)
    assert_read(read(table, raised.value.advice.settings.replace("?", "0.05")), truth)


def test_blank_errors_can_be_filled(read):
    truth = planted()
    table = printed(truth, "[{}/H]")
    table.loc[0, "e_[Ce/H]"] = np.nan
    assert np.isnan(read(table).stars["ce_h"][0]) and "missing_error" in said(read(table))
    assert_read(read(table, "missing_error = 0.05"), truth)


def test_too_few_elements_are_reported_before_any_question(save):
    table = printed(planted(0, 0.1)[["Mg", "Ca", "Fe"]], "{}").filter(regex="^[^e]")
    path = save(table.assign(dist=2.0, **{"[Si/Fe]NLTE": 0.1}))
    with pytest.raises(InputError, match=r"needs 4 .*Mg, Ca, Fe.*not read: \[Si/Fe\]NLTE"):
        select_stars(path, needs=Requirements(n_channels=2))


def long_table(truth):
    rows = truth.rename(index=lambda n: f"HD {n + 1}").stack().rename_axis(["Name", "El"])
    rows = rows.rename("[X/H]").reset_index()
    iron = np.repeat(truth["Fe"].to_numpy(), truth.shape[1])
    return rows.assign(
        Species=rows["El"] + " I",
        logeps=rows["[X/H]"] + rows["El"].map(SUN),
        sigma=0.2,
        e_logeps=0.05,
        N=np.arange(len(rows)) % 7,
        Teff=np.repeat(4600 + np.arange(len(truth)), truth.shape[1]),
        **{"[X/Fe]": np.where(rows["El"] == "Fe", iron, rows["[X/H]"] - iron)},
    )


@pytest.mark.parametrize(
    "without", [["El"], ["El", "[X/H]", "[X/Fe]"], ["Species", "[X/H]", "logeps"]]
)
def test_a_row_for_each_star_and_element(read, without):
    truth = planted()
    table = long_table(truth).drop(columns=without).assign(ul="")
    table = table.rename(columns={"e_logeps": "err"} if "logeps" in without else {})
    table.loc[1, "ul"], truth.loc[0, "Mg"] = "<", np.nan
    table["Name"] = table["Name"].mask(table["Name"].duplicated())
    sample = read(table)
    assert_read(sample, truth)
    assert list(sample.stars["teff"]) == list(4600 + np.arange(STARS))
    assert list(sample.stars["star_id"][:2]) == ["HD 1", "HD 2"]
    assert (sample.rows, list(sample.positions[:2])) == (len(table), [0, len(SUN)])


def test_long_tables_with_codes_stages_or_other_names(read):
    truth = planted()[["Mg", "Ca", "Ti", "Fe"]]
    table = long_table(truth).drop(columns=["Species", "[X/H]", "[X/Fe]"])
    codes = table["El"].map({"Mg": 12.0, "Ca": 20.0, "Ti": 22.1, "Fe": 26.0})
    assert_read(read(table.assign(El=codes)), truth)
    staged = read(table.assign(Ion=np.where(table["El"] == "Ti", 2, 1)))
    assert staged.readings[0].columns["ti_h"].source == "logeps(Ti II) - 4.95"
    spelt = table.assign(El=table["El"] + np.resize(["I", "\xa0I", " 1"], len(table)))
    sample = read(pd.concat([spelt, spelt[:1].assign(El="CO")]))
    assert_read(sample, truth)
    assert "such as those of 'CO'" in said(sample)
    renamed = table.rename(columns={"El": "atom", "logeps": "A", "e_logeps": "dA"})
    assert_read(read(renamed, '[columns]\nspecies = "atom"\nx_logeps = "A"\ne_x = "dA"'), truth)
    with pytest.raises(InputError, match="HD 1 has several rows for Mg"):
        read(pd.concat([table, table]))


def test_rows_that_look_alike_belong_to_one_star_and_species(read):
    truth = planted()[["Mg", "Ca", "Ti", "Fe"]]
    table = long_table(truth).drop(columns=["Species", "[X/H]", "[X/Fe]"])
    spaces = np.resize(["\xa0", " ", "  "], len(table))
    table["Name"] = [
        name.replace(" ", gap) for name, gap in zip(table["Name"], spaces, strict=True)
    ]
    table["El"] = table["El"].replace({"Fe": "\uff26\uff45", "Ti": "Ti \u2161"})
    sample = read(table)
    assert_read(sample, truth)
    names = sample.stars["star_id"].str.replace("  ", " ")  # each is as in the star's first row
    assert list(names) == [f"HD {n + 1}" for n in range(STARS)]


def test_names_stay_and_merge_no_rows(read):
    table = printed(planted()[:4], "[{}/H]").drop(columns="Star")
    sample = read(table.assign(ID=[0, 1, 1, 2]))
    assert list(sample.stars["star_id"]) == ["0", "1", "1#2", "2"]
    assert len(read(table.assign(ID=[3, 1, 1, 2]), 'columns.star_id = "ID"').stars) == 3
    named = read(table.assign(Name=["a", "b", None, "d"], source_id=[7, 7, 8, 9])).stars
    assert (list(named["star_id"]), list(named["gaia_id"])) == (["a", "8", "d"], ["7", "8", "9"])


def test_a_fault_in_a_column_that_is_not_needed_costs_that_column(read, configured):
    truth = planted()
    faults = {"dist": 2.0, "Teff": "5777:", "age": 4500.0, "source_id": "4.6E+18", "logg": 2.5}
    table = printed(truth, "[{}/H]").assign(**faults)
    sample = read(table)
    assert_read(sample, truth)
    assert "logg" in sample.stars and not {"distance", "teff", "age"} & set(sample.stars)
    assert len(sample.warnings) == 4
    with pytest.raises(InputError, match="column Teff holds '5777:'"):
        configured(table)  # the papers' cuts need it


@pytest.mark.parametrize(
    ("ra", "dec", "is_clear"),
    [
        ((10, 14), (-74, -72), True),
        ((5.9, 6.1), (-72.1, -72), True),
        ((153, 154), (-1.5, -1), True),
        ((0, 24), (-60, 60), False),
        ((12, 12.2), (20, 23), False),
        ((0, 6.2), (-1.5, 1.5), False),
    ],
)
def test_small_coordinates_are_degrees_where_the_field_shows_it(read, ra, dec, is_clear):
    place = {"ra": np.linspace(*ra, STARS), "dec": np.linspace(*dec, STARS)}
    sample = read(printed(planted(), "[{}/H]").assign(**place))
    if is_clear:
        assert_allclose(sample.stars[["ra", "dec"]], pd.DataFrame(place))
    assert ("ra" in sample.stars, not sample.warnings) == (is_clear, is_clear)


def test_a_dec_beside_an_ra_in_radians_is_not_taken_for_degrees(read):
    place = {"ra [rad]": np.linspace(0, 6, STARS), "dec": np.linspace(-1, 1, STARS)}
    assert "dec may be in rad" in read(printed(planted(), "[{}/H]").assign(**place)).warnings[0]


def test_a_dwarf_galaxys_parallaxes_are_not_in_arcsec(read):
    sample = read(printed(planted(), "[{}/H]").assign(plx=0.02, e_plx=0.05, pmra=0.1, e_pmra=0.04))
    assert_allclose(sample.stars[["parallax", "pmra"]].iloc[0], [0.02, 0.1], rtol=1e-6)


def test_a_refused_table_is_reviewed_and_corrected(save):
    truth = planted(-0.05, 0.05)
    table = printed(truth, "{}").drop(columns="e_Ce").assign(Dist=250.0, t=4.0)
    path, settings = save(table), SampleSettings()
    review = review_table(path, settings)
    assert "may be [X/H] or [X/Fe]" in review.refusal and "settings" not in review.refusal
    assert list(review.columns) == list(table) and review.taken_as["e_Mg"] == "e_mg_h"
    questions = {question.setting: question for question in review.questions}
    settings = settings.updated(questions["bare_symbols"].answers["[X/H]"])
    settings = settings.updated(questions["columns.distance.unit"].answers["pc"])
    (question,) = review_table(path, settings).questions
    settings = settings.updated({question.setting: 0.05, "columns.age.column": "t"})

    review = review_table(path, settings)
    assert (review.refusal, review.questions, review.taken["distance"].unit) == ("", [], "pc")
    sample = select_stars(path, settings=settings, cuts="none")
    assert_read(sample, truth)
    assert_allclose(sample.stars[["distance", "age"]].iloc[0], [0.25, 4])

    assert "no such column" in review_table(path, settings.updated({"columns.age": "x"})).refusal
    changed = settings.updated({"columns.mg_h": "Mg"}).updated({"columns.mg_fe.column": "Mg"})
    assert {"mg_h", "mg_fe"} & set(changed.columns) == {"mg_fe"}
    assert settings.updated({"columns.age": None}).columns.keys() == {"distance", "e_ce_h"}
    with pytest.raises(InputError, match="missing_error"):
        settings.updated({"missing_error": -1})


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("{}", "{} ± 0.05"),
        ("{}", "{}+/-0.05"),
        ("{}", "{}$\\pm$0.05"),
        ("{},err", "{},0.05"),
        ("{},\N{GREEK SMALL LETTER SIGMA},N", "{},0.05,12"),
        ("{},N,error,sigma", "{},12,0.05,0.2"),
        ("{},±", "{},0.05"),
        ("{0},\N{GREEK SMALL LETTER SIGMA}({0})", "{},0.05"),
    ],
)
def test_errors_as_journals_print_them(read, header, cells):
    truth = planted()
    ratios = printed(truth, "[{}/Fe]", scale="fe").filter(regex=r"^\[")
    lines = ["Table 2. Abundances", ",".join(["Star", *map(header.format, ratios)])]
    for star, row in ratios.iterrows():
        lines.append(",".join([f"HD {star}", *(cells.format(f"{x:+.2f}") for x in row)]))
    sample = read("\n".join(lines).replace("-0.", "−0.").replace("+/−", "+/-") + "\n")
    assert_read(sample, truth)
    assert sample.stars["e_mg_h"].notna().all()


def test_a_cell_without_its_error_or_with_a_colon_is_no_measurement(read):
    cells = ["0.3 ± 0.1", "0.3", "<0.3", "0.3: ± 0.1", "..."]
    stars = read("[Fe/H],[Mg/H]\n" + "".join(f"0.1 ± 0.02,{cell}\n" for cell in cells)).stars
    assert_allclose(stars["mg_h"], [0.3, *[np.nan] * 4], atol=1e-6)
    assert_allclose(stars["e_fe_h"], 0.02, atol=1e-6)


def test_parentheses_are_named_before_errors_are_asked_for(read):
    with pytest.raises(InputError, match="in parentheses a column of its own"):
        read("Star,[Fe/H],[Mg/Fe]\nA,-2.71(8),0.45(10)\n")


def test_one_ion_among_plain_names_and_one_element_without_errors(read):
    truth = planted()
    table = printed(truth, "[{}/H]").rename(columns=lambda name: name.replace("Ti", "TiII"))
    assert "[TiII/H]" in table
    sample = read(table.drop(columns="e_[Ca/H]"))
    assert_read(sample, truth.drop(columns="Ca"))
    assert "Ca went unused" in sample.warnings[0]
    assert_read(read(table.drop(columns="e_[Ca/H]"), "[columns]\ne_ca_h = { value = 0.05 }"), truth)
