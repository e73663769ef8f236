"""Whatever a selection leaves, an estimator gives a result or one plain sentence."""

import numpy as np
import pandas as pd
import pytest

from nmf_core import analysis as a
from nmf_core import open_store
from nmf_core.errors import InputError


class Stars:
    """A store's columns, each passed through `spoil` and then read-only float32."""

    def __init__(self, store, spoil):
        self.store, self.spoil = store, spoil
        self.f = np.column_stack([self[f"f{number}"] for number in range(1, 5)])
        self.labels = spoil("group", np.arange(len(store)) % 3.0)
        self.measured, self.model, self.sigma, self.resid = (
            a.element_table(self.__getitem__, store.elements, name)
            for name in ("{}_h", "{}_h_model", "e_{}_h", "{}_h_resid")
        )

    def __getitem__(self, name):
        values = self.spoil(name, self.store.column(name)).astype(np.float32)
        values.flags.writeable = False
        return values


def disc(s):
    modes = a.radial_modes(s["R"], s.f, most_modes=2, starts=6)
    return modes.curves(1), a.disc_residuals(s["x"], s["y"], s.f, modes, s["fe_h"], n_modes=1)


ESTIMATORS = {
    "histogram": lambda s: a.histogram(s["chi2_red"], bins=a.Bins(log=True)),
    "median_errors": lambda s: a.median_errors(s.sigma),
    "dominant_histograms": lambda s: a.dominant_histograms(s["z"], s.f),
    "dominant_shares": lambda s: a.dominant_shares(s.f),
    "count_map": lambda s: a.count_map(s["R"], s["z"]).column_normalised().table(),
    "mean_maps": lambda s: a.mean_maps(s["R"], s["z"], s.f),
    "residual_maps": lambda s: a.residual_maps(s["R"], s["z"], s.resid, {"age": s["age"]}),
    "chi2": lambda s: a.chi2_by_channels({4: s["chi2_red"]}, 16),
    "recovery": lambda s: a.element_recovery(s.measured, s.model, s.sigma, s.f, s.store.patterns()),
    "recovery_maps": lambda s: a.recovery_maps(s.measured, s.model),
    "examples": lambda s: a.example_stars(s["fe_h"], s["chi2_red"]),
    "fit_rate": lambda s: a.fit_rate(s["fe_h"], s["chi2_red"]),
    "failure_map": lambda s: a.failure_map(s["L_z"], s["ecc"], s["chi2_red"]),
    "tail_failures": lambda s: a.tail_failures(s["fe_h"], s["chi2_red"]),
    "tail_chi2": lambda s: a.tail_element_chi2(s.resid, s.sigma, s["fe_h"], s["chi2_red"]),
    "trend": lambda s: a.mean_trend(s["age"], s.f),
    "trend_by_height": lambda s: a.trend_by_height(s["age"], s.f, s["z"]),
    "crossover": lambda s: a.crossover(s["mg_fe"], *a.prompt_and_delayed(s.f, s.store.names())),
    "transition": lambda s: a.transition_age(s["age"], s["mg_fe"], s["e_age"]),
    "transition_bias": lambda s: a.transition_bias(s["age"], s["e_age"]),
    "by_height": lambda s: a.transition_by_height(s["age"], s["mg_fe"], s["z"], s["e_age"]),
    "vertical": lambda s: a.vertical_trend(s["z"], s["v_z"], s["nu_z"], s.f),
    "disc": disc,
    "group_medians": lambda s: a.group_medians(s.labels, {"R": s["R"]}, {"age": s["age"]}),
    "mono_age": lambda s: a.mono_age(s.labels, s["age"], s["e_age"]),
    "paths": lambda s: a.paths_with_null(s.labels, s["R"], s["fe_h"], {"age": s["age"]}),
    "paths_by_age": lambda s: a.paths_with_null(s.labels, s["R"], s["z"], within_age=s["age"]),
    "split_groups": lambda s: a.split_groups(s.labels, s["fe_h"], s["mg_fe"]),
    "valley": lambda s: [a.alpha_valley(s["mg_fe"])],
    "basis": lambda s: a.low_alpha_basis(s.measured, s.sigma, s["fe_h"], s["mg_fe"], n_channels=2),
    "sample": lambda s: a.SAMPLES["analysis"].select(s.__getitem__),
}


def first(count):
    return lambda name, values: values[:count]


def filled(value, *names):
    return lambda name, values: np.full(400, value) if not names or name in names else values[:400]


def holed(name, values):
    rng = np.random.default_rng(list(name.encode()))
    return np.where(rng.random(600) < 0.2, rng.choice([np.nan, np.inf, -np.inf], 600), values[:600])


SPOILS = {
    **{f"{count} stars": first(count) for count in (0, 1, 2, 11, 35, 130)},
    **{f"all {value}": filled(value) for value in (np.nan, np.inf, 0.0, -9999.0)},
    "one star repeated": lambda name, values: np.repeat(values[:1], 400),
    "no ages": filled(np.nan, "age", "e_age"),
    "no age errors": filled(np.nan, "e_age"),
    "one age": filled(5.0, "age"),
    "no orbits": filled(np.nan, "R", "x", "y", "z", "L_z", "ecc", "v_z", "nu_z"),
    "no fits": filled(np.nan, "f1", "f2", "f3", "f4", "chi2_red", "group"),
    "an absent channel": filled(0.0, "f4"),
    "holes": holed,
}


@pytest.fixture(scope="module")
def store(small_store):
    return open_store(small_store)


def refusals(stars):
    found = {}
    for name, estimator in ESTIMATORS.items():
        try:
            estimator(stars)
        except InputError as error:
            found[name] = str(error)
    return found


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("case", SPOILS)
def test_only_plain_sentences_are_raised(case, store):
    found = refusals(Stars(store, SPOILS[case]))
    for message in found.values():
        assert message[0].isupper() and message.endswith(".") and ". " not in message
    if case in ("0 stars", "all nan", "all inf"):
        assert set(ESTIMATORS) - set(found) == {"sample"}


def test_every_estimator_runs_on_an_unspoilt_store(store):
    assert refusals(Stars(store, first(None))) == {}


def test_lists_series_and_masked_arrays_are_columns():
    masked = np.ma.array([1, 2, 9], mask=[0, 0, 1])
    for column in ([1, 2], pd.Series([1, 2]), pd.Series([1, 2, None], dtype="Int64"), masked):
        assert a.histogram(column, bins=a.Bins(2, 0, 10)).stars.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: a.mean_trend(np.arange(20), np.arange(21)), "differ in length"),
        (lambda: a.mean_maps([1, 2], [1, 2], [1, 2, 3]), "differ in length"),
        (lambda: a.histogram(["a"]), "other than numbers"),
        (lambda: a.histogram(np.ones((2, 2))), "one value for each star"),
        (lambda: a.histogram([1], bins=a.Bins(0)), "above 0"),
        (lambda: a.histogram([1], bins=a.Bins(5, 2, 1)), "No bins"),
        (lambda: a.mean_trend(np.arange(20), np.arange(20), smooth=-1), "0 or more"),
        (lambda: a.trend_by_height(*np.ones((3, 20)), edges=[1, 0]), "rising order"),
        (lambda: a.fit_rate([1], [1], level=68), "between 0 and 1"),
        (lambda: a.TransitionSettings(bandwidth=0), "above 0"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(InputError, match=words):
        call()
