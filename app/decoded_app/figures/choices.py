"""A snapshot of the visitor's choices, which worker threads can read while the visitor moves on."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite

from decoded_app.guests import Upload
from nmf_core.columns import describe, fraction_columns
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import FORMULA, Selection
from nmf_core.store import Model, Store


@dataclass(frozen=True)
class Choices:
    model: Model
    k: int
    chi2_limit: float
    """Where a fit counts as a failure, whether or not the cut is on."""
    chi2_max: float
    selection: Selection | None
    names: tuple[str, ...]
    """Of the channels."""
    subsets: tuple[tuple[str, Selection], ...] = ()
    derived: tuple[tuple[str, str], ...] = ()
    """Each derived column's name and expression."""
    upload: Upload | None = None
    trusted_orbits: Selection | None = None
    """If given, other stars count as having no position or orbit, but keep their chemistry."""

    @classmethod
    def of(
        cls,
        store: Store,
        model: Model | None = None,
        k: int = DEFAULT_GROUPS,
        chi2_max: float = DEFAULT_CHI2_MAX,
        selection: Selection | None = None,
    ) -> "Choices":
        limit = chi2_max if isfinite(chi2_max) else DEFAULT_CHI2_MAX
        return cls(store.resolve(model), k, limit, chi2_max, selection, tuple(store.names(model)))

    @property
    def formulas(self) -> list[tuple[str, str]]:
        """Each derived column as an axis names it, and its label."""
        return [(FORMULA + text, name) for name, text in self.derived]

    def symbol(self, name: str) -> str:
        """A column's label without its unit."""
        return dict(self.formulas).get(name) or describe(name).label.removeprefix(FORMULA)

    def labeller(self, store: Store) -> Callable[[str], str]:
        """Gives a column's label and unit, or a fraction's label and its channel's name."""
        channels = zip(fraction_columns(len(self.names)), self.names, strict=True)
        own = {channel: f"{channel} ({name})" for channel, name in channels} | dict(self.formulas)
        return lambda name: own.get(name) or store.describe(name).title.removeprefix(FORMULA)


def model_label(model: Model) -> str:
    return f"M={model}" if isinstance(model, int) else model
