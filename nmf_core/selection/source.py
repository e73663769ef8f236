"""What a selection is evaluated on."""

from typing import TYPE_CHECKING, Protocol

import pandas as pd

from nmf_core.arrays import Floats

if TYPE_CHECKING:
    from nmf_core.grouping import Groups


class Source(Protocol):
    """A Store, or something that caches one."""

    @property
    def stars(self) -> pd.DataFrame: ...

    def __len__(self) -> int: ...

    def resolve(self, n_channels: int | str | None) -> int | str: ...

    def column_names(self, n_channels: int | str | None) -> list[str]: ...

    def column(self, name: str, n_channels: int | str | None) -> Floats: ...

    def groups(self, n_channels: int | str, k: int, chi2_max: float) -> "Groups": ...
