"""All figures by page, and which of them make the 30 figures of Ness et al. (2026, I and II)."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from decoded_app.charts.chart import Chart, Limits, Zooms
from decoded_app.figures import (
    channel_patterns,
    channel_trends,
    channel_verdicts,
    disc_structure,
    model_comparison,
    odd_stars,
    overview,
    own_stars,
    poor_fits,
    populations,
    star_details,
    star_groups,
    trust_checks,
    two_processes,
)
from decoded_app.figures.figure import Figure
from decoded_app.state.snapshot import Snapshot
from nmf_core.analysis import SAMPLES, Sample
from nmf_core.errors import InputError
from nmf_core.selection import Expression, Scope, where
from nmf_core.store import Model, Store

PAGE_FIGURES: dict[str, tuple[Figure, ...]] = {
    "stars": (star_details.table, star_details.star),
    "unusual": (odd_stars.unusual, odd_stars.anomaly_checks),
    "twins": (odd_stars.twins, odd_stars.cluster_twins, odd_stars.chance_twins),
    "compare": (populations.two_subsets,),
    "sample": (overview.cuts, overview.coverage, overview.distributions, overview.median_errors),
    "verdict": (channel_verdicts.verdict, channel_verdicts.error_budget),
    "channels": (
        channel_patterns.patterns,
        channel_patterns.chi2_against_m,
        channel_patterns.chi2_distribution,
        channel_patterns.generated_abundances,
        channel_patterns.example_stars,
    ),
    "failures": (
        poor_fits.fit_rate,
        poor_fits.chi2_by_circularity,
        poor_fits.failures_by_orbit,
        poor_fits.failures_by_element,
    ),
    "residuals": (
        poor_fits.residuals_in_the_galaxy,
        poor_fits.residuals_in_abundances,
        poor_fits.possible_causes,
    ),
    "trends": (
        channel_trends.mean_fractions,
        channel_trends.star_fractions,
        channel_trends.fraction_maps,
        channel_trends.dominant_channel,
        channel_trends.transition,
    ),
    "disc": (
        disc_structure.vertical_motion,
        disc_structure.radial_modes,
        disc_structure.face_on_residuals,
    ),
    "groups": (
        star_groups.group_medians,
        star_groups.dispersions,
        star_groups.paths,
        star_groups.height_paths,
        populations.alpha_sequences,
        populations.low_alpha_basis,
    ),
    "refit": (
        model_comparison.compared_patterns,
        model_comparison.compared_fractions,
        model_comparison.train_and_test,
        model_comparison.split_in_half,
        model_comparison.splitting,
    ),
    "trust": (
        trust_checks.choosing_m,
        trust_checks.fraction_errors,
        trust_checks.orbit_errors,
        trust_checks.stellar_parameters,
        trust_checks.leaving_out,
        trust_checks.explained,
        channel_trends.planted_transition,
    ),
    "processes": (two_processes.three_models, two_processes.process_vectors),
    "your_stars": (
        own_stars.upload_over_the_disc,
        own_stars.upload_fits,
        own_stars.missing_elements,
    ),
}
"""By the keys of `state.pages.PAGES`."""
FIGURES = {figure.key: figure for figures in PAGE_FIGURES.values() for figure in figures}


PREVIEWS = {
    "cuts": ("bars", "How many stars each cut removes"),
    "coverage": ("map", "Where the stars lie in the Galaxy, and in [Fe/H] and [Mg/Fe]"),
    "distributions": ("bars", "Histograms of the usual columns, or of any other"),
    "median_errors": ("points", "How well each element is measured"),
    "fit_rate": ("points", "The share of well-fitted stars against any column"),
    "chi2_by_circularity": ("map", "The quality of the fit by the orbit's shape and [Mg/Fe]"),
    "failures_by_orbit": ("map", "The share of failures by L_z, eccentricity and [Fe/H]"),
    "failures_by_element": ("lines", "The elements that spoil the metal-poor and metal-rich fits"),
    "residuals_in_the_galaxy": ("map", "Each element's residual in R and z"),
    "residuals_in_abundances": ("map", "Each element's residual in [Fe/H] and [Mg/Fe]"),
    "possible_causes": ("map", "Temperature, gravity and S/N in the same planes"),
    "mean_fractions": ("lines", "Each channel's mean against abundance, place and age"),
    "star_fractions": ("points", "The scatter of the stars' fractions about those means"),
    "fraction_maps": ("map", "Each channel across the disc and the abundance plane"),
    "dominant_channel": ("bars", "Where the stars lie in which each channel is the largest"),
    "transition": ("lines", "The age at which SN Ia take over from SN II most quickly"),
    "vertical_motion": ("lines", "The fractions against the energy of vertical motion"),
    "radial_modes": ("lines", "The radial profiles, fitted with damped waves"),
    "face_on_residuals": ("map", "What the radial profiles leave, seen from above"),
    "group_medians": ("points", "Where each group lies in the planes of the actions"),
    "dispersions": ("points", "The scatter in abundances and age within each group"),
    "paths": ("lines", "Each group's track in R and [Fe/H], and in L_z and eccentricity"),
    "height_paths": ("lines", "Each group's height against R, beside shuffled groups"),
    "alpha_sequences": ("points", "The orbits of the high-α and the low-α groups"),
    "low_alpha_basis": ("bars", "Whether channels learned on low-α stars fit the high-α ones"),
}
"""For each figure of the gallery, its kind of plot and what it shows."""
_PAGE_OF = {figure.key: page for page, figures in PAGE_FIGURES.items() for figure in figures}
_PAGES_WITH_OPTION = Counter(
    name for figures in PAGE_FIGURES.values() for name in {n for f in figures for n in f.options}
)
_SAVED_ZOOM = TypeAdapter(tuple[str, dict[int, tuple[Limits, Limits]]])


def option_key(figure: Figure, name: str) -> str:
    """Return the key under which a view keeps an option of a figure.

    The figures of one page share their options. One that other pages have too is kept for each
    page, as in "trends.least". The star that is open is the same everywhere.
    """
    is_per_page = _PAGES_WITH_OPTION[name] > 1 and name != "star"
    return f"{_PAGE_OF[figure.key]}.{name}" if is_per_page else name


def figure_options(figure: Figure, saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return a figure's options in a view. One that is saved without a page holds for all."""
    keys = {name: option_key(figure, name) for name in figure.options}
    return figure.values({**saved, **{n: saved[key] for n, key in keys.items() if key in saved}})


def zoom_option(figure: Figure, zooms: Zooms) -> str:
    """Return the value of the option "zoom", in which a view keeps the zooms of one figure."""
    return _SAVED_ZOOM.dump_json((figure.key, dict(zooms))).decode()


def saved_zooms(figure: Figure, chart: Chart, saved: Mapping[str, Any]) -> Zooms:
    """Return the zooms among a view's options, if they are valid for this figure's chart."""
    try:
        key, zooms = _SAVED_ZOOM.validate_json(str(saved.get("zoom")))
        chart.zoomed(zooms)
    except (ValidationError, InputError):
        return {}
    return zooms if key == figure.key else {}


def current_figure(page: str, chosen: Mapping[str, str]) -> Figure | None:
    """Return the figure that is `chosen` on a page, or its first; None if it has no figures."""
    if page not in PAGE_FIGURES:
        return None
    figures = PAGE_FIGURES[page]
    return next((figure for figure in figures if figure.key == chosen.get(page)), figures[0])


@dataclass(frozen=True)
class PaperFigure:
    """One of our figures, with the sample and the options that a paper uses."""

    key: str
    sample: str | None = None
    """The key of the sample whose conditions on astrometry apply."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def figure(self) -> Figure:
        """The figure that `key` names."""
        return FIGURES[self.key]


PAPER_FIGURES: dict[str, tuple[PaperFigure, ...]] = {
    "I.1": (PaperFigure("coverage"),),
    "I.2": (PaperFigure("median_errors"),),
    "I.3": (PaperFigure("chi2_against_m"),),
    "I.4": (PaperFigure("chi2_distribution"),),
    "I.5": (PaperFigure("generated_abundances"),),
    "I.6": (PaperFigure("example_stars"),),
    "I.7": (PaperFigure("patterns"),),
    "I.8": (PaperFigure("fit_rate"),),
    "I.9": (PaperFigure("chi2_by_circularity", "circularity"),),
    "I.10": (PaperFigure("failures_by_orbit"),),
    "I.11": (PaperFigure("failures_by_element"),),
    "I.12": (PaperFigure("mean_fractions"),),
    "I.13": (PaperFigure("dominant_channel"), PaperFigure("fraction_maps")),
    "I.14": (PaperFigure("star_fractions"),),
    "I.15": (PaperFigure("vertical_motion", "vertical"),),
    "I.16": (PaperFigure("residuals_in_the_galaxy"),),
    "I.17": (PaperFigure("residuals_in_abundances"),),
    "I.18": (PaperFigure("possible_causes"),),
    "II.1": (
        PaperFigure("fraction_maps", "face_on", {"planes": "face_on"}),
        PaperFigure("fraction_maps", "analysis", {"planes": "edge_on"}),
    ),
    "II.2": (PaperFigure("radial_modes", "radial"),),
    "II.3": (PaperFigure("transition", "analysis"),),
    "II.4": (PaperFigure("group_medians", "analysis", {"medians_by": ""}),),
    "II.5": (PaperFigure("dispersions"),),
    "II.6": (PaperFigure("paths", "analysis"),),
    "II.7": (PaperFigure("height_paths", "analysis"),),
    "II.8": (PaperFigure("low_alpha_basis"),),
    "II.9": (PaperFigure("alpha_sequences", "analysis"),),
    "II.10": (PaperFigure("patterns"),),
    "II.11": (PaperFigure("generated_abundances"),),
    "II.12": (PaperFigure("face_on_residuals", "radial"),),
}
UNCUT = ("I.1", "I.2")
"""These describe all the stars that were fitted."""


def paper_numbers(figure: Figure) -> list[str]:
    """Return the numbers, such as "II.3", that a figure has in the papers."""
    pairs = PAPER_FIGURES.items()
    return [number for number, panels in pairs if any(p.key == figure.key for p in panels)]


def apply_sample(choices: Snapshot, key: str | None) -> tuple[Snapshot, str]:
    """Apply one of the papers' samples to positions and orbits only, and say so in a sentence.

    A star that fails a condition on astrometry loses its orbit, and still counts in a plot that
    needs none. Ages have their own window, and the choices their own cut on χ².
    """
    if key is None:
        return choices, ""
    sample = SAMPLES[key]
    astrometric = tuple(c for c in sample.conditions if c.column not in ("age", "chi2_red"))
    with suppress(InputError):  # a figure that needs orbits will say that there are none
        trusted, caveat = sample_selection(
            replace(sample, conditions=astrometric), choices.store, choices.model
        )
        conditions = ", ".join(map(str, astrometric))
        sentence = f"As in the {sample.name}, a position or orbit is used if {conditions}."
        return choices.replace(trusted_orbits=trusted), f"{sentence} {caveat}".strip()
    return choices, ""


def sample_selection(sample: Sample, store: Store, model: Model) -> tuple[Expression, str]:
    """Return the conditions that the store has columns for, and a sentence on any others."""
    skipped = sample.select(partial(store.column, n_channels=model)).skipped
    applied = [condition for condition in sample.conditions if condition not in skipped]
    if not applied:
        raise InputError(f"This store lacks the columns that define the {sample.name}.")
    # A negative parallax would pass a limit on its relative error.
    texts = [f"{c.over} > 0 and {c}" if c.over else str(c) for c in applied]
    caveat = f"Not applied, as the store lacks the column: {', '.join(map(str, skipped))}."
    return where(" and ".join(texts), Scope(store, model)), caveat if skipped else ""
