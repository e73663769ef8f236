"""Selections as data: a tree of predicates that picks the same stars wherever it is evaluated."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

import numpy as np
import shapely
from pydantic import BaseModel, Field, FiniteFloat, field_serializer, model_validator

from nmf_core.arrays import Floats, Mask
from nmf_core.columns import depends_on_model


class ColumnRef(BaseModel, frozen=True):
    """A column, with the model that it belongs to: f2 is another channel at another M."""

    name: str
    n_channels: int | None = None

    @classmethod
    def at(cls, name: str, n_channels: int) -> "ColumnRef":
        return cls(name=name, n_channels=n_channels if depends_on_model(name) else None)


Columns = Callable[[str, int | None], Floats]
"""Gives a column's values from its name and M, as `Store.column` does."""


class Range(BaseModel, frozen=True):
    """Both ends included; either may be infinite. A missing value is never in range."""

    kind: Literal["range"] = "range"
    column: ColumnRef
    low: float
    high: float

    @model_validator(mode="after")
    def _ends_are_numbers(self) -> Self:
        if np.isnan([self.low, self.high]).any():
            raise ValueError("a range cannot end at NaN")
        return self

    @field_serializer("low", "high", when_used="json")
    def _spell_infinity(self, end: float) -> float | str:
        """JSON has no such number."""
        return end if np.isfinite(end) else str(end)

    def mask(self, columns: Columns) -> Mask:
        values = columns(self.column.name, self.column.n_channels)
        return (values >= self.low) & (values <= self.high)


class Polygon(BaseModel, frozen=True):
    """Its edges are straight on the axes that it was drawn on, linear or logarithmic."""

    kind: Literal["polygon"] = "polygon"
    x: ColumnRef
    y: ColumnRef
    vertices: Annotated[tuple[tuple[FiniteFloat, FiniteFloat], ...], Field(min_length=3)]
    log_x: bool = False
    log_y: bool = False

    @model_validator(mode="after")
    def _lies_on_its_axes(self) -> Self:
        if any((self.log_x and x <= 0) or (self.log_y and y <= 0) for x, y in self.vertices):
            raise ValueError("vertices on a logarithmic axis must be above 0")
        return self

    def mask(self, columns: Columns) -> Mask:
        corners = np.array(self.vertices)
        (x_low, y_low), (x_high, y_high) = corners.min(axis=0), corners.max(axis=0)
        inside = Range(column=self.x, low=x_low, high=x_high).mask(columns)
        inside &= Range(column=self.y, low=y_low, high=y_high).mask(columns)
        rows = np.flatnonzero(inside)
        x, y = (columns(axis.name, axis.n_channels)[rows] for axis in (self.x, self.y))
        outline = shapely.Polygon(np.column_stack(self._as_drawn(*corners.T)))
        inside[rows] = shapely.contains_xy(outline, *self._as_drawn(x, y))
        return inside

    def _as_drawn(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return np.log10(x) if self.log_x else x, np.log10(y) if self.log_y else y


class AllOf(BaseModel, frozen=True):
    kind: Literal["and"] = "and"
    parts: Annotated[tuple["Selection", ...], Field(min_length=1)]

    def mask(self, columns: Columns) -> Mask:
        inside = self.parts[0].mask(columns)
        for part in self.parts[1:]:
            inside &= part.mask(columns)
        return inside


Selection = Annotated[Range | Polygon | AllOf, Field(discriminator="kind")]
AllOf.model_rebuild()
