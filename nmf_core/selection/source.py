"""What a selection is evaluated on."""

from typing import TYPE_CHECKING, Protocol

import pandas as pd

from nmf_core.arrays import Floats

if TYPE_CHECKING:
    from nmf_core.grouping import Groups


class Source(Protocol):
    """The stars that a selection reads: a Store, or a cache in front of one."""

    @property
    def stars(self) -> pd.DataFrame:
        """One row for each star, with its ids."""

    def __len__(self) -> int: ...

    def resolve(self, n_channels: int | str | None) -> int | str:
        """Check an M or a refit's name, and replace None by the default M."""

    def column_names(self, n_channels: int | str | None) -> list[str]:
        """List the numeric columns of a model."""

    def column(self, name: str, n_channels: int | str | None) -> Floats:
        """Return one value for each star, NaN where it is missing."""

    def groups(self, n_channels: int | str, k: int, chi2_max: float) -> "Groups":
        """Cluster the stars whose reduced chi^2 is below `chi2_max` into k groups."""
