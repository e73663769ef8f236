"""What all checks share: rows, refusals, progress and cancelling."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nmf_core import parallel, trust
from nmf_core.errors import InputError
from tests.trust.planting import plant

# Each takes a store and rows.
LONG = {
    "bands": lambda s, rows, **k: trust.pattern_bands(s, 3, rows, resamples=10, **k),
    "choosing": lambda s, rows, **k: trust.choose_channels(s, 3, rows, channel_counts=(2, 3), **k),
    "fractions": lambda s, rows, **k: trust.fraction_errors(s, 3, rows, **k),
    "halves": lambda s, rows, **k: trust.split_half(s, 3, rows, **k),
    "omission": lambda s, rows, **k: trust.leave_out_elements(s, 2, rows, starts=3, **k),
    "orbits": lambda s, rows, **k: trust.orbit_errors(s, rows, draws=10, **k),
    "transfer": lambda s, rows, **k: trust.train_and_test(s, 3, rows, None, **k),
    "trends": lambda s, rows, **k: trust.parameter_trends(s, 3, rows, **k),
}
CHECKS = LONG | {
    "comparison": lambda s, rows: trust.compare_models(s, 2, 3, rows),
    "plane": lambda s, rows: trust.plane_share(s, 3, rows),
    "splitting": lambda s, rows: trust.channel_splitting(s, rows=rows),
}
WITH_REFIT = LONG | {"refit": lambda s, _, **k: trust.refit(s, trust.Recipe(n_channels=3), **k)}
LEAST = {"bands": 30, "choosing": 60, "halves": 60, "omission": 30, "transfer": 30}
LEAST |= {"trends": 50, "plane": 50, "orbits": 1, "comparison": 1, "splitting": 1}


class Cancelled(Exception):
    pass


@pytest.fixture
def every_report(monkeypatch):
    """Reports are no longer spaced in time, so their number does not depend on the machine."""
    monkeypatch.setattr(parallel, "_REPORT_INTERVAL", 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "least"), LEAST.items())
def test_the_smallest_sample_is_checked_and_a_smaller_one_refused(store, name, least):
    found = CHECKS[name](store, range(least))
    assert any(getattr(found, n, 0) in (least, least / 2) for n in ("stars", "train_stars"))
    for count in {0, min(1, least - 1), least - 1}:
        with pytest.raises(InputError, match=r"No star|Only"):
            CHECKS[name](store, range(count))


@pytest.mark.parametrize("name", ["bands", "choosing", "halves", "omission", "trends", "plane"])
def test_copies_of_one_star_give_an_answer_or_a_refusal_but_no_confidence(built, name):
    truth = plant(200)
    same = truth.table.columns.drop("star_id")
    truth.table.loc[:99, same] = truth.table.loc[0, same].to_numpy(float)
    check = partial(CHECKS[name], built(truth, 2, 3).store, range(100))
    if name == "trends":
        with pytest.raises(InputError, match="stars that differ"):
            check()
        return
    found = check()
    doubted = {
        "bands": lambda: found.caveat,
        "choosing": lambda: "not determined" in found.sentence,
        "halves": lambda: all(found.comparison.doubts),
        "omission": lambda: found.elements["doubt"].all(),
        "plane": lambda: found.table["explained"].isna().all(),
    }
    assert doubted[name]()


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("rows", [[-1], [1000], [0.5], [True, False], [[1, 2]], 3, "all"])
def test_what_is_no_list_of_rows_is_refused(store, name, rows):
    with pytest.raises(InputError, match="The rows"):
        CHECKS[name](store, rows)


def test_a_mask_and_repeated_rows_mean_the_same_stars(store):
    mask = np.arange(len(store)) < 100
    first, second = (CHECKS["bands"](store, rows) for rows in (mask, [*range(99, -1, -1), 5]))
    assert_array_equal(first.draws, second.draws)


@pytest.mark.parametrize(
    ("check", "setting"),
    [
        (trust.pattern_bands, {"resamples": 3}),
        (trust.pattern_bands, {"seed": -1}),
        (trust.split_half, {"seed": 0.5}),
        (trust.orbit_errors, {"draws": 2}),
        (trust.orbit_errors, {"most_stars": 0}),
        (trust.leave_out_elements, {"starts": 0}),
        (trust.choose_channels, {"most_stars": 10}),
        (trust.parameter_trends, {"parameters": "teff"}),
        (trust.parameter_trends, {"parameters": ["age"]}),
    ],
)
def test_a_bad_setting_is_named(store, check, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        check(store, **setting)


@pytest.mark.parametrize("name", LONG)
def test_progress_rises_to_its_total(store, name, every_report):
    reports = []
    LONG[name](store, range(100), progress=lambda *report: reports.append(report))
    stages, done, totals = zip(*reports, strict=True)
    assert len(set(stages)) == len(set(totals)) == 1
    assert list(done) == sorted(done)
    assert (done[0], done[-1]) == (0, totals[0])


@pytest.mark.parametrize("name", WITH_REFIT)
def test_an_exception_from_progress_stops_the_work_at_once(store, name, every_report):
    reports = []
    WITH_REFIT[name](store, range(100), progress=lambda *report: reports.append(report))
    for last in {1, len(reports) // 2 + 1}:
        calls = []

        def cancel(*report, calls=calls, last=last):
            calls.append(report)
            if len(calls) == last:
                raise Cancelled

        with pytest.raises(Cancelled):
            WITH_REFIT[name](store, range(100), progress=cancel)
        assert len(calls) == last


def test_visitors_who_map_within_maps_at_once_get_what_they_would_alone(large):
    """Each resample of 9,000 stars sweeps them in several tasks."""

    def draws(seed):
        return trust.pattern_bands(large.store, 3, range(9000), resamples=10, seed=seed).draws

    with ThreadPoolExecutor(3) as visitors:
        together = list(visitors.map(draws, range(3)))
    assert_array_equal(together, [draws(seed) for seed in range(3)])
