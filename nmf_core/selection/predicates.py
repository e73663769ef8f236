"""The tree of a selection. Each node gives its stars, and the expression that gives the same."""

import re
from abc import abstractmethod
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PlainSerializer,
    field_validator,
    model_validator,
)

from nmf_core.arrays import Floats, Mask
from nmf_core.columns import depends_on_model
from nmf_core.limits import DEFAULT_CHI2_MAX, DEFAULT_GROUPS, MAX_GROUPS, MIN_GROUPS
from nmf_core.selection import operators as logic
from nmf_core.selection.expression import FORMULA, Scope, column_values, compile_expression
from nmf_core.selection.ids import MAX_IDS, find_ids, qualified_id
from nmf_core.selection.operators import Source, Truth
from nmf_core.selection.syntax import (
    MAX_TERMS,
    ExpressionText,
    Size,
    column_text,
    group_text,
    set_text,
    size_of,
    with_model,
)


def _not_nan(value: float) -> float:
    if np.isnan(value):
        raise ValueError("a limit cannot be NaN")
    return value


_Bound = Annotated[
    float,
    AfterValidator(_not_nan),
    # JSON has no infinite numbers.
    PlainSerializer(lambda end: end if np.isfinite(end) else str(end), when_used="json"),
]


class ColumnRef(BaseModel, frozen=True, extra="forbid"):
    """A column, with the model that it belongs to: f2 is another channel at another M.

    Parameters
    ----------
    name : str
        A column's name, or ``=`` followed by an expression.
    n_channels : int or str, optional
        The M, or a refit's name. The default is the store's.
    """

    name: str
    n_channels: int | str | None = None

    @classmethod
    def at(cls, name: str, n_channels: int | str) -> "ColumnRef":
        """Refer to a column at a model, recording the model only if the column depends on it."""
        if name.startswith(FORMULA):
            matters = with_model(name[1:], n_channels) != name[1:]
        else:
            matters = depends_on_model(name)
        return cls(name=name, n_channels=n_channels if matters else None)

    def values(self, source: Source) -> Floats:
        """Read the column.

        Parameters
        ----------
        source : Store
            The stars.

        Returns
        -------
        ndarray, shape (n_stars,)
            One value for each star, NaN where it is missing.
        """
        return column_values(source, self.name, self.n_channels)

    def text(self) -> str:
        """Write the column as a term of an expression."""
        if not self.name.startswith(FORMULA):
            return column_text(self.name, self.n_channels)
        formula = self.name[1:]
        return f"({formula if self.n_channels is None else with_model(formula, self.n_channels)})"


class _Predicate(BaseModel, frozen=True, extra="forbid"):
    def mask(self, source: Source) -> Mask:
        """Find the selected stars.

        Parameters
        ----------
        source : Store
            The stars to test.

        Returns
        -------
        ndarray of bool, shape (n_stars,)
            True for each star that is selected.
        """
        return self.truth(source).holds

    @abstractmethod
    def truth(self, source: Source) -> Truth:
        """Evaluate as true, false or unknown for each star."""

    @abstractmethod
    def text(self) -> str:
        """Write an expression that selects the same stars."""

    def size(self) -> Size:
        """Measure the expression that `text` writes."""
        return _size(self.text())


class Range(_Predicate, frozen=True):
    """The stars whose value of a column lies between two limits.

    Parameters
    ----------
    column : ColumnRef
        The column to test.
    low, high : float
        The limits, in the column's unit. Both are included, and either may be infinite.
    """

    kind: Literal["range"] = "range"
    column: ColumnRef
    low: _Bound
    high: _Bound

    def truth(self, source: Source) -> Truth:
        """Evaluate whether each star lies in the range."""
        return logic.between(self.column.values(source), self.low, self.high)

    def text(self) -> str:
        """Write the range as a chained comparison."""
        return f"{self.low!r} <= {self.column.text()} <= {self.high!r}"


class Polygon(_Predicate, frozen=True):
    """The stars inside a polygon in the plane of two columns, by the even-odd rule.

    Parameters
    ----------
    x, y : ColumnRef
        The columns on the two axes.
    vertices : sequence of (float, float)
        From 3 to 5,000 corners, in the columns' units.
    log_x, log_y : bool
        Whether the edges are straight on a logarithmic axis.
    """

    kind: Literal["polygon"] = "polygon"
    x: ColumnRef
    y: ColumnRef
    vertices: Annotated[tuple[tuple[float, float], ...], Field(max_length=logic.MAX_VERTICES)]
    log_x: bool = False
    log_y: bool = False

    @model_validator(mode="after")
    def _is_a_polygon(self) -> Self:
        if problem := logic.polygon_problem(self.vertices, self.log_x, self.log_y):
            raise ValueError(problem)
        return self

    def truth(self, source: Source) -> Truth:
        """Evaluate whether each star lies inside the polygon."""
        x, y = self.x.values(source), self.y.values(source)
        return logic.in_polygon(x, y, self.vertices, self.log_x, self.log_y)

    def text(self) -> str:
        """Write a call of `polygon`."""
        logs = ", log_x=True" * self.log_x + ", log_y=True" * self.log_y
        return f"polygon({self.x.text()}, {self.y.text()}, {list(self.vertices)}{logs})"

    def size(self) -> Size:
        """Measure the expression that `text` writes, without parsing all of it."""
        bare = _size(f"polygon({self.x.text()}, {self.y.text()})")
        return replace(bare, characters=len(self.text()))


class Expression(_Predicate, frozen=True):
    """The stars for which a condition holds.

    Parameters
    ----------
    expression : str
        The condition. Use `where` to check it and to record the model that it refers to.
    """

    kind: Literal["expression"] = "expression"
    expression: str

    def truth(self, source: Source) -> Truth:
        """Evaluate the condition for each star."""
        truth: Truth = compile_expression(self.expression, Scope(source), True).evaluate()
        return truth

    def text(self) -> str:
        """Return the condition."""
        return self.expression


class IdList(_Predicate, frozen=True):
    """The stars that have one of these ids, as `find_ids` finds them.

    Parameters
    ----------
    ids : sequence of str
        From 1 to 100,000 ids.
    """

    kind: Literal["ids"] = "ids"
    ids: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_IDS)]

    @field_validator("ids", mode="before")
    @classmethod
    def _keep_surveys(cls, ids: object) -> object:
        return tuple(map(qualified_id, ids)) if isinstance(ids, tuple | list) else ids

    def truth(self, source: Source) -> Truth:
        """Evaluate whether each star has one of the ids."""
        return Truth.from_mask(find_ids(source, self.ids)[0])

    def text(self) -> str:
        """Write a call of `ids`."""
        return f"ids({', '.join(map(repr, self.ids))})"

    def size(self) -> Size:
        """Measure the expression that `text` writes, without parsing all of it."""
        return replace(_size("ids()"), characters=sum(map(len, self.ids)) + 4 * len(self.ids))


class InGroup(_Predicate, frozen=True):
    """The stars of one k-means group.

    Parameters
    ----------
    group : int
        The group's number, from 0 to ``k - 1``.
    n_channels : int or str
        The M, or a refit's name, whose fractions are clustered.
    k : int
        The number of groups.
    chi2_max : float
        The reduced chi^2 below which a star gets a group.
    """

    kind: Literal["group"] = "group"
    group: Annotated[int, Field(ge=0, lt=MAX_GROUPS)]
    n_channels: int | str
    k: Annotated[int, Field(ge=MIN_GROUPS, le=MAX_GROUPS)] = DEFAULT_GROUPS
    chi2_max: Annotated[_Bound, Field(gt=0)] = DEFAULT_CHI2_MAX

    @model_validator(mode="after")
    def _is_one_of_k(self) -> Self:
        if self.group >= self.k:
            raise ValueError(f"the groups are numbered from 0 to {self.k - 1}")
        return self

    def truth(self, source: Source) -> Truth:
        """Evaluate whether each star is in the group."""
        groups = source.groups(self.n_channels, self.k, self.chi2_max)
        return logic.in_group(groups.labels, self.group)

    def text(self) -> str:
        """Write a call of `in_group`."""
        return group_text(self.group, self.n_channels, self.k, self.chi2_max)


class _Junction(_Predicate, frozen=True):
    parts: Annotated[tuple["Selection", ...], Field(min_length=1, max_length=MAX_TERMS)]

    def size(self) -> Size:
        return Size.joining(part.size() for part in self.parts)


class AllOf(_Junction, frozen=True):
    """The stars that every one of several selections selects.

    Parameters
    ----------
    parts : sequence of Selection
        The selections to intersect.
    """

    kind: Literal["and"] = "and"

    def truth(self, source: Source) -> Truth:
        """Evaluate whether all parts hold for each star."""
        return logic.all_of(part.truth(source) for part in self.parts)

    def text(self) -> str:
        """Write the parts, joined by "and"."""
        if len(self.parts) == 1:
            return self.parts[0].text()
        return " and ".join(map(_bracketed, self.parts))


class AnyOf(_Junction, frozen=True):
    """The stars that at least one of several selections selects.

    Parameters
    ----------
    parts : sequence of Selection
        The selections to unite.
    """

    kind: Literal["or"] = "or"

    def truth(self, source: Source) -> Truth:
        """Evaluate whether any part holds for each star."""
        return logic.any_of(part.truth(source) for part in self.parts)

    def text(self) -> str:
        """Write the parts, joined by "or"."""
        return " or ".join(map(_bracketed, self.parts))


class Not(_Predicate, frozen=True):
    """The stars for which a selection is false.

    Parameters
    ----------
    part : Selection
        The selection to negate. A star that lacks a value it needs is in neither it nor the
        negation.
    """

    kind: Literal["not"] = "not"
    part: "Selection"

    def truth(self, source: Source) -> Truth:
        """Evaluate whether the part is false for each star."""
        return self.part.truth(source).negated()

    def text(self) -> str:
        """Write the negation of the part."""
        return f"not ({self.part.text()})"

    def size(self) -> Size:
        """Measure the expression that `text` writes, without parsing all of it."""
        return Size.joining([self.part.size()])


class Complement(_Predicate, frozen=True):
    """All stars that a selection does not select, including those that lack a value it needs.

    Parameters
    ----------
    part : Selection
        The selection whose stars are left out.
    """

    kind: Literal["complement"] = "complement"
    part: "Selection"

    def truth(self, source: Source) -> Truth:
        """Evaluate whether each star is outside the part."""
        return Truth.from_mask(~self.part.mask(source))

    def text(self) -> str:
        """Write the complement of the part."""
        return f"not {set_text(self.part.text())}"

    def size(self) -> Size:
        """Measure the expression that `text` writes, without parsing all of it."""
        return Size.joining([Size.joining([self.part.size()])])


def _within_limits(selection: _Predicate) -> _Predicate:
    selection.size().check("The selection")
    return selection


Selection = Annotated[
    Range | Polygon | Expression | IdList | InGroup | AllOf | AnyOf | Not | Complement,
    Field(discriminator="kind"),
    AfterValidator(_within_limits),
]
for _branch in (AllOf, AnyOf, Not, Complement):
    _branch.model_rebuild()


def where(text: str, scope: Scope) -> Expression:
    """Make a selection from a condition.

    Parameters
    ----------
    text : str
        The condition, such as ``"f2 > 0.4 and abs(z) < 1"``.
    scope : Scope
        What its names refer to. Its M, k and cut are written into the result.

    Returns
    -------
    Expression
        A selection that keeps its stars in any other scope.

    Raises
    ------
    InputError
        If the text has a mistake, whose position the message gives, or is too large.
    """
    expression = Expression(expression=compile_expression(text, scope, condition=True).text)
    expression.size().check()  # expanding aliases may have made it larger
    return expression


@lru_cache(32)
def _size(text: str) -> Size:
    return replace(size_of(ExpressionText(text).parse()), characters=len(text))


def _bracketed(part: Selection) -> str:
    text = part.text()
    return f"({text})" if re.search(r"\bor\b", text) else text
