"""Every name, option, figure key and file field that the manual of 0.1.0 shows still works.

If a test here fails, the product must change, or the changelog must give the upgrade step.
"""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from pydantic import TypeAdapter

from decoded_app.cli import main
from decoded_app.notebook import open_view
from nmf_core import ChannelModel, InputError, analysis, open_store, trust
from nmf_core.catalog import select_stars
from nmf_core.selection import Scope, Selection, where
from nmf_core.settings import read_settings
from tests.examples import prepare_folder, run_examples

_, *_SECTIONS = re.split(
    r"^## ", Path(__file__).with_name("examples_0_1_0.txt").read_text("utf-8"), flags=re.M
)
EXAMPLES = dict(section.split("\n", 1) for section in _SECTIONS)
# Orbits are integrated by default. This star's eccentricity is 0.1223, and Staeckel's is 0.1229.
EXAMPLES |= {page: EXAMPLES[page].replace(" 0.123", " 0.122") for page in ("python", "orbits")}

NAMES = {
    "nmf_core": "ChannelModel InputError Store compute_orbits group_stars open_store",
    "nmf_core.analysis": """AlphaLine Bins PUBLISHED Plane SAMPLES TransitionSettings age_window
        alpha_valley channel_contrast chi2_by_channels chi2_summary compare_subsets count_map
        crossover disc_residuals dominant_histograms dominant_shares element_recovery element_table
        example_stars failure_map failure_rate fit_rate group_dispersions group_medians group_paths
        histogram low_alpha_basis mean_maps mean_trend median_errors mono_age paths_with_null
        prompt_and_delayed published_values radial_modes recovery_maps residual_maps split_groups
        star_abundances tail_element_chi2 tail_failures transition_age transition_bias
        transition_by_height trend_by_height vertical_trend""",
    "nmf_core.catalog": "select_stars",
    "nmf_core.catalog.mock": "TRUE_PATTERNS write_mock",
    "nmf_core.columns": "ELEMENTS",
    "nmf_core.export": "export pattern_table star_table write_table",
    "nmf_core.orbits": "Frame compute_orbits",
    "nmf_core.precompute": "precompute",
    "nmf_core.projection": "project_catalog",
    "nmf_core.selection": """AllOf AnyOf ColumnRef Expression IdList InGroup Not Polygon Range Scope
        Selection column_values find_ids split_ids where""",
    "nmf_core.settings": "Settings read_settings",
    "nmf_core.trust": """Recipe channel_splitting choose_channels compare_models fraction_errors
        leave_out_elements orbit_errors parameter_trends pattern_bands plane_share recipe_toml refit
        split_half train_and_test""",
    "decoded_app.notebook": "open_view",
}

KEYWORDS = {
    "nmf_core:ChannelModel": """n_channels elements shift solver n_starts max_iter error_floor
        random_state""",
    "nmf_core:ChannelModel.from_patterns": "patterns elements",
    "nmf_core:Store.groups": "k chi2_max",
    "nmf_core:Store.passing": "chi2_max",
    "nmf_core:open_store": "mapped",
    "nmf_core:group_stars": "k among",
    "nmf_core:compute_orbits": "method frame checkpoints scheduler",
    "nmf_core.orbits:Frame": "ro vo zo solar_motion",
    "nmf_core.precompute:precompute": "joins settings overwrite scheduler",
    "nmf_core.catalog:select_stars": "joins settings",
    "nmf_core.export:export": "n_channels k chi2_max selection errors names derived",
    "nmf_core.export:star_table": "n_channels k chi2_max selection errors names derived",
    "nmf_core.selection:Scope": "n_channels aliases",
    "nmf_core.trust:Recipe": """selection n_channels elements zero_points error_floor added_error
        shift solver detrend seed""",
    "nmf_core.trust:refit": "progress",
    "nmf_core.trust:choose_channels": "rows progress",
    "nmf_core.trust:pattern_bands": "model rows plain progress",
    "nmf_core.trust:fraction_errors": "model rows progress",
    "nmf_core.trust:orbit_errors": "rows most_stars progress",
    "nmf_core.trust:train_and_test": "model train test",
    "nmf_core.analysis:AlphaLine": "level slope knee",
    "nmf_core.analysis:Bins": "count low high log",
    "nmf_core.analysis:compare_subsets": "match cell",
    "nmf_core.analysis:element_recovery": "papers_noise",
    "nmf_core.analysis:group_dispersions": "noise least",
    "nmf_core.analysis:group_medians": "least carried",
    "nmf_core.analysis:mean_maps": "least",
    "nmf_core.analysis:mono_age": "noise least",
    "nmf_core.analysis:paths_with_null": "within_age least",
    "nmf_core.analysis:radial_modes": "starts",
    "nmf_core.analysis:transition_age": "e_age",
    "decoded_app.notebook:open_view": "link file",
}

RESULT_FIELDS = {
    trust.pattern_bands: "low high error caveat",
    trust.choose_channels: "table best sentence",
    trust.orbit_errors: "error taken_as_exact",
    analysis.compare_subsets: "table shared unmatched",
    analysis.crossover: "x",
    analysis.paths_with_null: "spread null_spread",
    analysis.radial_modes: "most_modes",
    analysis.transition_age: "reason bias",
    select_stars: "stars readings cuts joins notes",
}

OPTIONS = {
    "precompute": """-o --join --config --cuts --channels --elements --max-missing --carry --orbits
        --scheduler --seed --overwrite""",
    "serve": "--basic-auth --public --prefix --allow-websocket-origin --processes",
    "info": "--json --settings",
    "export": "-o -M -k --chi2-max --where --view --errors --patterns",
    "project": "-o -M --join --config",
    "report": "-o -M -k --chi2-max",
    "mock": "-o --stars --seed",
    "fetch": "-o dr19 dr17 galah4",
}

FIGURE_KEYS = """coverage median_errors chi2_against_m chi2_distribution generated_abundances
    example_stars patterns fit_rate chi2_by_circularity failures_by_orbit failures_by_element
    mean_fractions dominant_channel fraction_maps star_fractions vertical_motion
    residuals_in_the_galaxy residuals_in_abundances possible_causes radial_modes transition
    group_medians dispersions paths height_paths low_alpha_basis alpha_sequences
    face_on_residuals"""

SETTINGS = """
cuts = "paper1"
cut_bad_stars = true
elements = ["O", "Mg", "Al", "Si", "Mn", "Fe"]
max_missing = 1
channels = [3, 4]
seed = 1
error_floor = 0
added_error = 0.01
shift = "global"
solver = "multiplicative"
train_on = "mg_fe < 0.1"
fit_elements = ["O", "Mg", "Al", "Mn", "Fe"]
detrend = ["teff", "logg", "snr"]
orbits = "staeckel"
distances = ["r_med_geo", "distance", "r_med_photogeo", "r_est", "parallax"]
survey = "mwm"
carry = ["telescope"]
error_floors = { Fe = 0.02 }
zero_points = { Mg = 0.03, parallax = -0.017 }
fit_zero_points = { Al = 0.05 }
frame = { ro = 8.1, vo = 229, zo = 0.02, solar_motion = [-11.1, 12.24, 7.25] }
limits = { teff = { above = 4000, below = 5500 }, fe_h = {} }

[columns]
mg_fe = "Mg_NLTE"
mg_fe_limit = "l_logeps"
distance = { column = "d", unit = "pc" }
v_rad = { unit = "m/s" }
age_limit = false
e_o_fe = { value = 0.08 }
e_age = { mean_of = ["minus", "plus"] }
e_teff = { between = ["teff_16", "teff_84"] }

[joined."seismic.csv"]
survey = "none"
columns = { star_id = "kepler_id", age = { column = "t", unit = "Myr" } }
limits = { quality = { above = 0.9 } }
carry = ["mass"]
"""

EXPRESSIONS = [
    "6 < R <= 10 and not fe_h == 0 or mg_fe != 0",
    'f2[3] + chi2_red[5] - ce_h_resid * pi / 2 ** 2 % 3 < inf and col("fe_h") >= -1',
    "abs(sqrt(exp(ln(log10(floor(R)) + 1)))) > sin(cos(tan(radians(degrees(0)))))",
    "min(R, z) < max(hypot(x, y), atan2(y, x)) or missing(age)",
    "polygon(x, y, [(0, 1e-9), (20, 1e-9), (0, 20)], log_x=False, log_y=True)",
    'ids(4295806720123456789, "2M00001717+6147500") or group == 2',
    "in_group(2, M=4, k=30, chi2_max=5)",
]

COLUMNS = """star_id sdss_id apogee_id gaia_id f1 f4 e_f1 e_f4 chi2 chi2_red amplitude offset group
    mg_h e_mg_h mg_fe mg_h_model age e_age teff e_teff logg e_logg snr ra dec distance e_distance
    parallax e_parallax pmra e_pmra pmdec e_pmdec v_rad e_v_rad R x y z z_max r_peri r_apo v_R
    v_phi v_z L_z J_R J_z energy nu_z ecc eta orbit_status synthetic"""

MANIFEST_FIELDS = {
    (): """format format_version created versions synthetic inputs settings readings carried rows
        stars cuts joins notes warnings elements models orbits files""",
    ("inputs", 0): "name bytes sha256",
    ("readings", 0): "survey columns",
    ("readings", 0, "columns", "fe_h"): "source unit unit_from",
    ("cuts", 0): "name removed remaining missing_column",
    ("models", "4"): "loss names stars starts finds tie_broken doubt patterns",
}

VIEW_FIELDS = """format format_version store model k use_chi2_cut chi2_limit parts subsets derived
    renamed refits planes zooms colour_mode colour_channel colour_minus colour_column drag
    show_groups page figures options upload left_out"""


def lacking(names, available):
    return [name for name in names.split() if name not in available]


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


@pytest.fixture(scope="module")
def folder(small_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released_examples")
    prepare_folder(folder, small_store)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    run_examples(EXAMPLES[page], capsys)


@pytest.mark.parametrize("module", NAMES)
def test_the_names_can_be_imported(module):
    found = pkgutil.resolve_name(module)
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []


@pytest.mark.parametrize("name", KEYWORDS)
def test_the_keywords_are_taken(name):
    assert lacking(KEYWORDS[name], inspect.signature(pkgutil.resolve_name(name)).parameters) == []


@pytest.mark.parametrize("function", RESULT_FIELDS)
def test_the_results_have_their_fields(function):
    result = inspect.signature(function, eval_str=True).return_annotation
    result = getattr(result, "__args__", [result])[0]
    assert lacking(RESULT_FIELDS[function], [*dir(result), *result.__dataclass_fields__]) == []


def test_stores_and_models_have_their_members(store):
    members = """stars elements channel_counts patterns names fractions column column_names passing
        groups model manifest info describe summary with_refit"""
    assert lacking(members, dir(store)) == []
    assert lacking("label unit meaning", dir(store.describe("J_z"))) == []
    assert lacking("labels count sizes medians", dir(store.groups(4, k=5))) == []
    X, sigma = (store.stars.head(300).filter(regex=f"^{e}[a-z]+_h$") for e in ("", "e_"))
    model = ChannelModel(2).fit(X, sigma=sigma)
    members = """patterns_ elements_ names_ loss_ n_stars_ n_floored_ n_starts_ n_finds_ tie_broken_
        doubt_ transform fit_transform fractions generate project fit_project"""
    assert lacking(members, dir(model)) == []
    fit = model.project(X, sigma=sigma)
    assert lacking("coefficients fractions offset chi2 chi2_red", dir(fit)) == []
    assert issubclass(InputError, ValueError)


def test_the_papers_samples_keep_their_keys():
    keys = "analysis face_on radial best_fitted circularity well_fitted vertical"
    assert lacking(keys, analysis.SAMPLES) == []


@pytest.mark.parametrize("command", OPTIONS)
def test_the_commands_have_their_options(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert lacking(OPTIONS[command], re.findall(r"[\w-]+", capsys.readouterr().out)) == []


def test_the_settings_are_read(tmp_path):
    (tmp_path / "settings.toml").write_text(SETTINGS)
    settings = read_settings(tmp_path / "settings.toml")
    assert (settings.channels, settings.frame.vo, settings.orbits) == ((3, 4), 229, "staeckel")


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_the_expressions_select_stars(text, store):
    selection, adapter = where(text, Scope(store, n_channels=4, k=30)), TypeAdapter(Selection)
    mask = selection.mask(store)
    assert mask.any()
    assert (adapter.validate_json(adapter.dump_json(selection)).mask(store) == mask).all()
    assert (where(selection.text(), Scope(store)).mask(store) == mask).all()


@pytest.mark.slow
@pytest.mark.parametrize("key", FIGURE_KEYS.split())
def test_the_figures_go_by_their_keys(key, store):
    view = open_view(store)
    view.state.k, view.state.chi2_limit = 30, 6
    chart = view.chart(key)
    assert chart.caption and chart.tables and chart.notes is not None


def test_the_manifest_has_its_fields(small_store, capsys):
    assert main(["info", str(small_store), "--json"]) == 0
    manifest = json.loads(capsys.readouterr().out)
    for path, fields in MANIFEST_FIELDS.items():
        part = manifest
        for key in path:
            part = part[key]
        assert lacking(fields, part) == []
    files = "manifest.json stars.parquet channels_4.parquet patterns_4.parquet"
    assert lacking(files, [path.name for path in small_store.iterdir()]) == []
    fits_table = pd.read_parquet(small_store / "channels_4.parquet")
    assert lacking("f1 f4 chi2 chi2_red amplitude offset", fits_table) == []
    assert lacking("channel Mg", pd.read_parquet(small_store / "patterns_4.parquet")) == []


@pytest.mark.parametrize("suffix", ["parquet", "csv", "fits", "ecsv"])
def test_an_export_has_its_columns_and_provenance(suffix, small_store, tmp_path):
    path = tmp_path / f"stars.{suffix}"
    arguments = ["-o", str(path), "-k", "30", "--errors", "--where", "fe_h < -0.6"]
    assert main(["export", str(small_store), *arguments]) == 0
    if suffix == "csv":
        assert lacking(COLUMNS, pd.read_csv(path)) == []
        return
    table = pd.read_parquet(path) if suffix == "parquet" else Table.read(path)
    assert lacking(COLUMNS, table.columns) == []
    if suffix == "fits":
        provenance = json.loads(fits.getval(path, "PROVNANC", 1))
    else:
        provenance = table.attrs if suffix == "parquet" else table.meta
    fields = "synthetic inputs settings M names patterns doubt k chi2_max selection derived units"
    assert lacking(fields, provenance) == []


def test_a_projection_has_its_columns(small_store, folder, tmp_path):
    path = tmp_path / "cluster.parquet"
    assert main(["project", str(small_store), str(folder / "cluster.csv"), "-o", str(path)]) == 0
    stars = pd.read_parquet(path)
    assert lacking("f1 chi2_red fit_status mg_h_model mg_h_resid", stars) == []
    assert "projected" in stars.attrs


def test_a_view_file_has_its_fields(store, tmp_path):
    open_view(store).save(tmp_path / "view.json")
    saved = json.loads((tmp_path / "view.json").read_text())
    assert lacking(VIEW_FIELDS, saved) == []
    assert lacking("catalog stars fingerprint", saved["store"]) == []
