"""The report's headline numbers: each with its stars and its error, or why it is withheld."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import floor, inf, log10, sqrt

import numpy as np
import pandas as pd

from decoded_app.charts.chart import Chart, star_count
from decoded_app.figures.common_plots import values_in_window
from decoded_app.figures.figure import MAX_MODES
from decoded_app.figures.figure_stars import FRACTIONS, Stars, difference_note
from decoded_app.figures.gallery import apply_sample
from decoded_app.state.snapshot import Snapshot
from nmf_core import analysis
from nmf_core.analysis import PUBLISHED, SAMPLES, Published
from nmf_core.analysis.alpha_sequences import MIN_STARS_FOR_VALLEY
from nmf_core.analysis.fit_quality import MIN_STARS_FOR_SHARE, ONE_SIGMA, subset_rates
from nmf_core.analysis.inputs import all_finite, complete_cases, require_stars
from nmf_core.analysis.mean_trends import prompt_names
from nmf_core.analysis.radial import SHARED
from nmf_core.arrays import Floats, Integers, Mask
from nmf_core.errors import InputError
from nmf_core.grouping import group_stars
from nmf_core.limits import MIN_GROUP_SIZE

_RESAMPLES, _LARGEST_RESAMPLE = 100, 50_000
_DEPEND_ON_SCALE = {
    "crossover_mg_fe", "crossover_age", "prompt_dominant", "best_radial_modes", "transition_age",
    "groups", "group_size", "group_size_scatter", "mono_age_share", "age_dispersion",
}  # fmt: skip


@dataclass(frozen=True)
class Estimate:
    """One number of this store."""

    value: float | None
    basis: str = ""
    """What it rests on, as in "42,900 stars"."""
    interval: tuple[float, float] | None = None
    """The 68% interval. A count has none."""
    remark: str = ""
    """Without a value, why it is withheld."""

    def rounded(self, number: float) -> str:
        """Write a number with as many decimals as the interval warrants."""
        width = self.interval[1] - self.interval[0] if self.interval else 0
        if not width > 0:
            return f"{number:,.0f}" if float(number).is_integer() else f"{number:.3g}"
        return f"{number:z,.{max(0, -floor(log10(width / 4)))}f}"


@dataclass(frozen=True)
class Headline:
    """One quantity of the papers, beside this store's estimate of it."""

    key: str
    papers: dict[str, Published]
    estimate: Estimate
    at_peak: Estimate | None
    """With each pattern scaled to a peak of 1; None if the scale makes no difference."""

    @property
    def published(self) -> Published:
        """The first paper's entry, which names the quantity."""
        return next(iter(self.papers.values()))

    @property
    def scale_range(self) -> str:
        """The values under the two scales of the patterns, as text."""
        if self.at_peak is None:
            return ""
        ours, peak = self.estimate, self.at_peak
        if peak.value is None:
            return "" if ours.value is None else "none with a peak of 1"
        if ours.value is None:
            return f"{peak.rounded(peak.value)} with a peak of 1"
        low, high = map(ours.rounded, sorted([ours.value, peak.value]))
        return low if low == high else f"{low} to {high}"


def headlines(choices: Snapshot, radial: Chart | None = None) -> list[Headline]:
    """Estimate every number that the papers publish, each from all the stars that can give it.

    `radial` is the report's chart of the radial modes, whose slow search is then not repeated.
    """
    ours, at_peak = _Estimators(choices, False, radial), _Estimators(choices, True)
    return [
        Headline(
            key,
            analysis.published_values(key),
            ours.estimate(key),
            at_peak.estimate(key) if key in _DEPEND_ON_SCALE else None,
        )
        for key in dict.fromkeys(published.key for published in PUBLISHED)
    ]


class _Estimators:
    """The headline numbers under one scale of the patterns. An InputError withholds a number."""

    def __init__(self, choices: Snapshot, peak: bool, radial: Chart | None = None) -> None:
        self._choices, self._peak, self._radial = choices, peak, radial
        self._all = self._stars(None, cut=False)
        self._passing = self._stars(None)

    def estimate(self, key: str) -> Estimate:
        """Return the headline number with this key, or the reason why it is withheld."""
        store, stars = self._choices.store, self._all
        methods: dict[str, Callable[[], Estimate]] = {
            "stars": lambda: Estimate(len(store)),
            "elements": lambda: Estimate(len(stars.elements)),
            **{f"{name}_stars": partial(self._sample_size, name) for name in SAMPLES},
            "chi2_mode": self._chi2_mode,
            **{f"below_{limit}": partial(self._below, limit) for limit in (2, 3, 5)},
            "metal_poor_failures": lambda: self._failures(stars["fe_h"] < -0.6),
            "metal_rich_failures": lambda: self._failures(stars["fe_h"] > 0.3),
            "low_L_z_failures": lambda: self._failures(stars["L_z"] < 1000, "L_z"),
            "eccentric_failures": lambda: self._failures(
                (stars["L_z"] < 1000) & (stars["ecc"] > 0.5), "L_z"
            ),
            "crossover_mg_fe": partial(self._crossover, "mg_fe"),
            "crossover_age": partial(self._crossover, "age"),
            "prompt_dominant": self._prompt_dominant,
            "alpha_valley": self._alpha_valley,
            "best_radial_modes": self._radial_modes,
            "transition_age": self._transition_age,
            "groups": self._group_count,
            "group_size": partial(self._group_size, np.mean),
            "group_size_scatter": partial(self._group_size, lambda n: float(n.std(ddof=1))),
            "mono_age_share": self._mono_age_share,
            "age_dispersion": self._age_dispersion,
            "low_alpha_stars": partial(self._alpha_stars, 0),
            "high_alpha_stars": partial(self._alpha_stars, 1),
        }
        try:
            return methods[key]()
        except InputError as error:
            return Estimate(None, remark=str(error))

    def _stars(self, sample: str | None, cut: bool = True) -> Stars:
        choices = apply_sample(self._choices, sample)[0]
        rows = choices.dataset.rows(choices.model, choices.chi2_max if cut else inf, None)
        return Stars(choices, rows)

    def _fractions(self, stars: Stars) -> dict[str, Floats]:
        return stars.peak_fractions if self._peak else stars.fractions

    def _unlike(self, *columns: str) -> str:
        """Say how the stars with fractions and these columns differ from the rest, if they do."""
        return "" if self._peak else difference_note(self._passing, *columns, FRACTIONS)

    def _sample_size(self, name: str) -> Estimate:
        found = SAMPLES[name].select(self._all.__getitem__)
        if found.skipped:  # the count would be of another sample than the papers'
            lacking = ", ".join(map(str, found.skipped))
            raise InputError(f"This store lacks a column for {lacking}.")
        return Estimate(int(found.mask.sum()))

    def _chi2_mode(self) -> Estimate:
        (chi2,) = complete_cases(self._all["chi2_red"])
        if (mode := analysis.chi2_summary(chi2).mode) is None:
            raise InputError(f"The χ² of these {star_count(len(chi2))} have no mode.")
        interval = _bootstrap(lambda some: analysis.chi2_summary(some).mode, chi2, mode)
        return Estimate(mode, star_count(len(chi2)), interval)

    def _below(self, limit: float) -> Estimate:
        return _share(complete_cases(self._all["chi2_red"])[0] < limit)

    def _failures(self, among: Mask, column: str = "fe_h") -> Estimate:
        found = _share(complete_cases(self._all["chi2_red"][among])[0] >= self._choices.chi2_limit)
        return replace(found, remark=difference_note(self._all, column))

    def _crossover(self, name: str) -> Estimate:
        stars = self._passing
        x = values_in_window(stars, name, analysis.AGE_LIMITS[1])
        balance = analysis.prompt_and_delayed(self._fractions(stars), stars.suggested_names)
        found, basis = (
            analysis.crossover(x, *balance),
            star_count(int(all_finite(x, *balance).sum())),
        )
        if found.x is None or found.low is None or found.high is None:
            raise InputError(f"The means of these {basis} do not cross significantly.")
        return Estimate(found.x, basis, (found.low, found.high), self._unlike(name))

    def _prompt_dominant(self) -> Estimate:
        stars = self._passing
        prompt = stars.channels_named(prompt_names(stars.suggested_names))
        if not prompt:
            raise InputError("No channel of this model is named SN II.")
        shares = analysis.dominant_shares(self._fractions(stars))
        found = _share(np.repeat(shares["name"].isin(prompt).to_numpy(), shares["stars"]))
        return replace(found, remark=self._unlike())

    def _alpha_valley(self) -> Estimate:
        (alpha,) = complete_cases(self._passing["mg_fe"])
        if (valley := analysis.alpha_valley(alpha)) is None:
            require_stars(len(alpha), MIN_STARS_FOR_VALLEY, "a search for the α valley")
            raise InputError(f"These {star_count(len(alpha))} show no significant valley.")
        interval = _bootstrap(partial(analysis.alpha_valley, significance=0), alpha, valley)
        return Estimate(valley, star_count(len(alpha)), interval)

    def _radial_modes(self) -> Estimate:
        if self._radial:
            profiles, scores = self._radial.tables["profiles"], self._radial.tables["scores"]
        else:
            stars = self._stars("radial")
            found = analysis.radial_modes(
                stars["R"], self._fractions(stars), most_modes=MAX_MODES, separate=False
            )
            profiles, scores = found.profile, found.scores
        bins = profiles.drop_duplicates("R")
        basis = star_count(int(bins["stars"].sum()))
        bic = scores[scores["basis"] == SHARED].set_index("n_modes")["bic"]
        if len(bic) < MAX_MODES:
            raise InputError(
                f"These {basis} fill {len(bins)} radial bins, which allow "
                f"only {len(bic)} of the {MAX_MODES} modes that the papers compare."
            )
        best = bic.sort_values().index
        lead = (
            f"This D has the lowest BIC, by {bic[best[1]] - bic[best[0]]:.1f} from D = {best[1]}."
        )
        return Estimate(int(best[0]), basis, remark=f"{lead} {self._unlike()}".strip())

    def _transition_age(self) -> Estimate:
        stars, height = self._stars("analysis"), analysis.HEIGHT_EDGES[1]
        contrast = analysis.channel_contrast(self._fractions(stars), stars.suggested_names)
        age, e_age = stars["age"], stars["e_age"] if stars.has("e_age") else None

        def among(kept: Mask) -> Estimate:
            found = analysis.transition_age(np.where(kept, age, np.nan), contrast, e_age)
            if found.age is None or found.low is None or found.high is None:
                return Estimate(None, star_count(found.stars), remark=str(found.reason))
            bias = "unknown" if found.bias is None else f"{found.bias:+.1f} Gyr"
            remark = f"The interval leaves out the bias from age errors, which is {bias}."
            return Estimate(found.age, star_count(found.stars), (found.low, found.high), remark)

        try:
            found = among(stars["abs_z"] < height)
            return replace(found, remark=f"{found.remark} {self._unlike()}".strip())
        except InputError:  # without orbits, the ages may still tell something
            found = among(all_finite(age))
            caveat = (
                f"Too few stars with ages lie at |z| < {height:g} kpc, so all heights are used."
            )
            return replace(found, remark=f"{caveat} {found.remark} {self._unlike('age')}")

    @cached_property
    def _labels(self) -> Integers:
        if not self._peak:
            return self._passing.groups
        fractions = np.column_stack(list(self._passing.peak_fractions.values()))
        return group_stars(fractions, self._choices.k).labels

    @cached_property
    def _sizes(self) -> Integers:
        sizes = np.bincount(self._labels[self._labels >= 0])
        return sizes[sizes >= MIN_GROUP_SIZE]

    @cached_property
    def _age_spreads(self) -> pd.DataFrame:
        return analysis.mono_age(self._labels, self._passing["age"], self._passing["e_age"]).groups

    def _group_count(self) -> Estimate:
        basis = f"of {self._choices.k:,} ({star_count(self._sizes.sum())})"
        return Estimate(len(self._sizes), basis, remark=self._unlike())

    def _group_size(self, statistic: Callable[[Floats], float]) -> Estimate:
        return replace(_over_groups(statistic, self._sizes), remark=self._unlike())

    def _mono_age_share(self) -> Estimate:
        groups = self._age_spreads
        found = _share(~groups["resolved"].to_numpy(), "groups")
        basis = f"{found.basis} ({star_count(groups['stars'].sum())})"
        return replace(found, basis=basis, remark=self._unlike("age", "e_age"))

    def _age_dispersion(self) -> Estimate:
        groups = self._age_spreads
        found = _over_groups(np.median, groups["intrinsic"][groups["resolved"]].to_numpy(float))
        return replace(found, remark=self._unlike("age", "e_age"))

    def _alpha_stars(self, side: int) -> Estimate:
        sides = analysis.AlphaLine().split(self._all["fe_h"], self._all["mg_fe"])
        return Estimate(int(sides[side].sum()), star_count(int(np.sum(sides))))


def _share(hits: Mask, unit: str = "stars") -> Estimate:
    """Return the percentage of `hits` that are true, with Wilson's interval."""
    basis = f"{np.count_nonzero(hits):,} of {len(hits):,} {unit}"
    if len(hits) < MIN_STARS_FOR_SHARE:
        raise InputError(f"It would be {basis}, and a percentage needs {MIN_STARS_FOR_SHARE}.")
    row = subset_rates({"": np.ones_like(hits)}, hits, ONE_SIGMA).iloc[0]
    return Estimate(100 * row["rate"], basis, (100 * row["rate_low"], 100 * row["rate_high"]))


def _over_groups(statistic: Callable[[Floats], float], values: Floats | Integers) -> Estimate:
    if len(values) < MIN_STARS_FOR_SHARE:
        raise InputError(f"This needs {MIN_STARS_FOR_SHARE} groups, and there are {len(values)}.")
    numbers = np.asarray(values, np.float64)
    value = float(statistic(numbers))
    return Estimate(value, f"{len(values):,} groups", _bootstrap(statistic, numbers, value))


def _bootstrap(
    statistic: Callable[[Floats], float | None], values: Floats, found: float
) -> tuple[float, float]:
    """Return a statistic's 68% interval, scaled from smaller resamples for a large sample."""
    rng, size = np.random.default_rng(0), min(len(values), _LARGEST_RESAMPLE)
    again = np.array([statistic(rng.choice(values, size)) for _ in range(_RESAMPLES)], np.float64)
    if np.isfinite(again).mean() < ONE_SIGMA:
        raise InputError("The stars do not determine it: many resamples of them give no value.")
    ends = np.nanquantile(again, [(1 - ONE_SIGMA) / 2, (1 + ONE_SIGMA) / 2])
    low, high = found + (ends - found) * sqrt(size / len(values))
    return float(min(low, found)), float(max(high, found))
