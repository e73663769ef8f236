"""The tree of a selection. Each node gives its stars, and the expression that gives the same."""

from abc import abstractmethod
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, model_validator

from nmf_core.arrays import Floats, Mask
from nmf_core.columns import depends_on_model
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS
from nmf_core.selection import logic
from nmf_core.selection.expression import (
    FORMULA,
    Scope,
    column_text,
    column_values,
    compile_expression,
    group_text,
    polygon_problem,
)
from nmf_core.selection.ids import MOST_IDS, find_ids
from nmf_core.selection.logic import Truth
from nmf_core.selection.source import Source


def _not_nan(value: float) -> float:
    if np.isnan(value):
        raise ValueError("a limit cannot be NaN")
    return value


Limit = Annotated[
    float,
    AfterValidator(_not_nan),
    # JSON has no infinite numbers.
    PlainSerializer(lambda end: end if np.isfinite(end) else str(end), when_used="json"),
]


class ColumnRef(BaseModel, frozen=True):
    """A column, with the model that it belongs to: f2 is another channel at another M."""

    name: str
    n_channels: int | str | None = None

    @classmethod
    def at(cls, name: str, n_channels: int | str) -> "ColumnRef":
        return cls(name=name, n_channels=n_channels if depends_on_model(name) else None)

    def values(self, source: Source) -> Floats:
        return column_values(source, self.name, self.n_channels)

    def text(self) -> str:
        if self.name.startswith(FORMULA):
            return f"({self.name[1:]})"
        return column_text(self.name, self.n_channels)


class _Predicate(BaseModel, frozen=True):
    def mask(self, source: Source) -> Mask:
        return self.truth(source).holds

    @abstractmethod
    def truth(self, source: Source) -> Truth: ...

    @abstractmethod
    def text(self) -> str: ...


class Range(_Predicate, frozen=True):
    """Both ends included; either may be infinite."""

    kind: Literal["range"] = "range"
    column: ColumnRef
    low: Limit
    high: Limit

    def truth(self, source: Source) -> Truth:
        return logic.between(self.column.values(source), self.low, self.high)

    def text(self) -> str:
        return f"{self.low!r} <= {self.column.text()} <= {self.high!r}"


class Polygon(_Predicate, frozen=True):
    kind: Literal["polygon"] = "polygon"
    x: ColumnRef
    y: ColumnRef
    vertices: tuple[tuple[float, float], ...]
    log_x: bool = False
    log_y: bool = False

    @model_validator(mode="after")
    def _is_a_polygon(self) -> Self:
        if problem := polygon_problem(self.vertices, self.log_x, self.log_y):
            raise ValueError(problem)
        return self

    def truth(self, source: Source) -> Truth:
        x, y = self.x.values(source), self.y.values(source)
        return logic.in_polygon(x, y, self.vertices, self.log_x, self.log_y)

    def text(self) -> str:
        logs = ", log_x=True" * self.log_x + ", log_y=True" * self.log_y
        return f"polygon({self.x.text()}, {self.y.text()}, {list(self.vertices)}{logs})"


class Expression(_Predicate, frozen=True):
    """Make one with `where`, which checks it and records the model that it means."""

    kind: Literal["expression"] = "expression"
    expression: str

    def truth(self, source: Source) -> Truth:
        truth: Truth = compile_expression(self.expression, Scope(source), True).evaluate()
        return truth

    def text(self) -> str:
        return self.expression


class IdList(_Predicate, frozen=True):
    kind: Literal["ids"] = "ids"
    ids: Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_IDS)]

    def truth(self, source: Source) -> Truth:
        return Truth.about(find_ids(source, self.ids)[0])

    def text(self) -> str:
        return f"ids({', '.join(map(repr, self.ids))})"


class InGroup(_Predicate, frozen=True):
    kind: Literal["group"] = "group"
    group: int
    n_channels: int | str
    k: int = DEFAULT_GROUPS
    chi2_max: Limit = DEFAULT_CHI2_MAX

    def truth(self, source: Source) -> Truth:
        groups = source.groups(self.n_channels, self.k, self.chi2_max)
        return logic.in_group(groups.labels, self.group)

    def text(self) -> str:
        return group_text(self.group, self.n_channels, self.k, self.chi2_max)


class AllOf(_Predicate, frozen=True):
    kind: Literal["and"] = "and"
    parts: Annotated[tuple["Selection", ...], Field(min_length=1)]

    def truth(self, source: Source) -> Truth:
        return logic.all_of(part.truth(source) for part in self.parts)

    def text(self) -> str:
        if len(self.parts) == 1:
            return self.parts[0].text()
        return " and ".join(map(_bracketed, self.parts))


class AnyOf(_Predicate, frozen=True):
    kind: Literal["or"] = "or"
    parts: Annotated[tuple["Selection", ...], Field(min_length=1)]

    def truth(self, source: Source) -> Truth:
        return logic.any_of(part.truth(source) for part in self.parts)

    def text(self) -> str:
        return " or ".join(map(_bracketed, self.parts))


class Not(_Predicate, frozen=True):
    kind: Literal["not"] = "not"
    part: "Selection"

    def truth(self, source: Source) -> Truth:
        return self.part.truth(source).negated()

    def text(self) -> str:
        return f"not ({self.part.text()})"


Selection = Annotated[
    Range | Polygon | Expression | IdList | InGroup | AllOf | AnyOf | Not,
    Field(discriminator="kind"),
]
for _branch in (AllOf, AnyOf, Not):
    _branch.model_rebuild()


def where(text: str, scope: Scope) -> Expression:
    return Expression(expression=compile_expression(text, scope, condition=True).text)


def _bracketed(part: Selection) -> str:
    text = part.text()
    return f"({text})" if " or " in text else text
