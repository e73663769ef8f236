"""The 30 figures of Ness et al. (2026, I and II), and the papers' samples."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from decoded_app.figures.figure import Figure
from decoded_app.figures.pages import FIGURES
from decoded_app.state.snapshot import Snapshot
from nmf_core.analysis import SAMPLES, Sample
from nmf_core.errors import InputError
from nmf_core.selection import Expression, Scope, where
from nmf_core.store import Model, Store


@dataclass(frozen=True)
class Piece:
    """One of our figures, set up as a paper has it."""

    key: str
    sample: str | None = None
    """The key of the sample whose conditions on astrometry apply."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def figure(self) -> Figure:
        return FIGURES[self.key]


PAPER_FIGURES: dict[str, tuple[Piece, ...]] = {
    "I.1": (Piece("coverage"),),
    "I.2": (Piece("median_errors"),),
    "I.3": (Piece("chi2_against_m"),),
    "I.4": (Piece("chi2_distribution"),),
    "I.5": (Piece("generated_abundances"),),
    "I.6": (Piece("example_stars"),),
    "I.7": (Piece("patterns"),),
    "I.8": (Piece("fit_rate"),),
    "I.9": (Piece("chi2_by_circularity", "circularity"),),
    "I.10": (Piece("failures_by_orbit"),),
    "I.11": (Piece("failures_by_element"),),
    "I.12": (Piece("mean_fractions"),),
    "I.13": (Piece("dominant_channel"), Piece("fraction_maps")),
    "I.14": (Piece("star_fractions"),),
    "I.15": (Piece("vertical_motion", "vertical"),),
    "I.16": (Piece("residuals_in_the_galaxy"),),
    "I.17": (Piece("residuals_in_abundances"),),
    "I.18": (Piece("possible_causes"),),
    "II.1": (
        Piece("fraction_maps", "face_on", {"planes": "face_on"}),
        Piece("fraction_maps", "analysis", {"planes": "edge_on"}),
    ),
    "II.2": (Piece("radial_modes", "radial"),),
    "II.3": (Piece("transition", "analysis"),),
    "II.4": (Piece("group_medians", "analysis", {"medians_by": ""}),),
    "II.5": (Piece("dispersions"),),
    "II.6": (Piece("paths", "analysis"),),
    "II.7": (Piece("height_paths", "analysis"),),
    "II.8": (Piece("low_alpha_basis"),),
    "II.9": (Piece("alpha_sequences", "analysis"),),
    "II.10": (Piece("patterns"),),
    "II.11": (Piece("generated_abundances"),),
    "II.12": (Piece("face_on_residuals", "radial"),),
}
UNCUT = ("I.1", "I.2")
"""These describe all the stars that were fitted."""


def paper_numbers(figure: Figure) -> list[str]:
    pairs = PAPER_FIGURES.items()
    return [number for number, pieces in pairs if any(p.key == figure.key for p in pieces)]


def with_sample(choices: Snapshot, key: str | None, store: Store) -> tuple[Snapshot, str]:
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
            replace(sample, conditions=astrometric), store, choices.model
        )
        conditions = ", ".join(map(str, astrometric))
        sentence = f"As in the {sample.name}, a position or orbit is used if {conditions}."
        return replace(choices, trusted_orbits=trusted), f"{sentence} {caveat}".strip()
    return choices, ""


def sample_selection(sample: Sample, store: Store, model: Model) -> tuple[Expression, str]:
    """The conditions that the store has columns for, and a sentence on any others."""
    skipped = sample.select(partial(store.column, n_channels=model)).skipped
    applied = [condition for condition in sample.conditions if condition not in skipped]
    if not applied:
        raise InputError(f"This store lacks the columns that define the {sample.name}.")
    # A negative parallax would pass a limit on its relative error.
    texts = [f"{c.over} > 0 and {c}" if c.over else str(c) for c in applied]
    caveat = f"Not applied, for want of a column: {', '.join(map(str, skipped))}."
    return where(" and ".join(texts), Scope(store, model)), caveat if skipped else ""
