"""One verdict for each channel, and which conclusions survive the error budget, in sentences."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nmf_core.channels.support import caveat_sentences
from nmf_core.columns import describe
from nmf_core.display import Summary, readable
from nmf_core.errors import InputError
from nmf_core.parallel import Progress, silent
from nmf_core.store import Model, Store
from nmf_core.trust.budget import (
    BALANCE,
    CROSSOVER,
    EXTRA_ERROR,
    FAILS,
    MARGINAL,
    MEAN,
    NOT_DETECTED,
    SURVIVES,
    TREND_COLUMNS,
    ZERO_POINT,
    ErrorBudget,
    error_budget,
)
from nmf_core.trust.comparison import SAME_PATTERN
from nmf_core.trust.subsamples import Rows
from nmf_core.trust.systematics import notable_trends
from nmf_core.trust.variations import DROPPED_ELEMENTS, PATTERN_SCALE, SHIFT, STELLAR_PARAMETERS

ROBUST, QUALIFIED, FRAGILE = "robust", "qualified", "fragile"

_SMALL_CHANGE = 0.05
"""In a mean fraction. About the error of one star's fraction."""


@readable
@dataclass(frozen=True, eq=False)
class Verdict:
    """How far each channel can be trusted, and which conclusions survive.

    Attributes
    ----------
    channels : DataFrame
        Columns channel, name, grade and text, which gives the reasons. A channel is "fragile" if
        the model is in doubt, if it follows a stellar parameter, or if a change other than leaving
        out an element replaces its pattern. Otherwise it is "qualified" if it rests on one
        element, if one change moves its mean fraction by over 0.05, or if no stellar parameter
        could be checked. Otherwise it is "robust".
    conclusions : list of str
        What holds for the model as a whole.
    budget : ErrorBudget
        The numbers behind the sentences.
    """

    channels: pd.DataFrame
    conclusions: list[str]
    budget: ErrorBudget

    def _summary(self) -> Summary:
        rows = self.channels.to_dict("records")
        own = {"{channel} ({name})".format_map(r): "{grade}. {text}".format_map(r) for r in rows}
        return Summary("Verdict on each channel", own | {"conclusions": self.conclusions})

    def __str__(self) -> str:
        rows = self.channels.to_dict("records")
        own = ["{channel} ({name}) is {grade}. {text}".format_map(row) for row in rows]
        return "\n\n".join([*own, " ".join(self.conclusions)])


def judge_channels(
    store: Store,
    model: Model | None = None,
    rows: Rows = None,
    *,
    zero_point: float = ZERO_POINT,
    added_error: float = EXTRA_ERROR,
    seed: int = 0,
    progress: Progress = silent,
) -> Verdict:
    """Give each channel a verdict, from its `error_budget` and its trends with stellar parameters.

    Parameters
    ----------
    store, model, rows, zero_point, added_error, seed, progress
        As for `error_budget`.

    Returns
    -------
    Verdict
        Print it to read the sentences.
    """
    budget = error_budget(
        store, model, rows,
        zero_point=zero_point, added_error=added_error, seed=seed, progress=progress,
    )  # fmt: skip
    followed, summary = None, store.summary(model)
    with suppress(InputError):  # too few stars have a parameter
        followed = notable_trends(store, model, rows)
    channels = []
    for channel, name in zip(store.channels(model), store.names(model), strict=True):
        follows = None if followed is None else followed.get(channel, "")
        grade, sentences = _judge(budget, channel, follows)
        if summary.doubt:
            grade, sentences = FRAGILE, ["The whole model is in doubt.", *sentences]
        channels.append((channel, name, grade, " ".join(sentences)))
    conclusions = [*caveat_sentences(summary.caveats), *_conclusions(budget)]
    return Verdict(
        pd.DataFrame(channels, columns=["channel", "name", "grade", "text"]), conclusions, budget
    )


def _judge(budget: ErrorBudget, channel: str, follows: str | None) -> tuple[str, list[str]]:
    """Grade a channel. `follows` describes its trend with a parameter; None if none was checked."""
    results = _results(budget, channel)
    mean, changes = results[MEAN], budget.changes
    # The scale is a convention: it belongs in the budget, but it says nothing against a channel.
    own = changes[(changes["channel"] == channel) & (changes["quantity"] == MEAN)]
    moved, scale = own[own["source"] != PATTERN_SCALE], own[own["source"] == PATTERN_SCALE].iloc[0]
    largest = moved.iloc[int(moved["change"].abs().argmax())]
    is_steady = abs(largest["change"]) <= _SMALL_CHANGE
    sentences = [
        f"Its mean fraction is {mean['value']:.2f}, and could be {max(mean['low'], 0):.2f} to "
        f"{min(mean['high'], 1):.2f}: sampling gives ±{mean['sampling']:.3f}, "
        f"{'and at worst' if is_steady else 'but'} {largest['cause']} moves it to "
        f"{max(mean['value'] + largest['change'], 0):.2f}."
    ]
    if abs(scale["change"]) > max(abs(largest["change"]), _SMALL_CHANGE):
        rescaled = mean["value"] + scale["change"]
        sentences.append(f"With patterns scaled to a peak of 1, it would be {rescaled:.2f}.")
    lost = budget.tests[budget.tests[channel] < SAME_PATTERN].sort_values(channel)
    if len(lost):
        causes = _listed(list(lost["cause"]), "or", most=3)
        sentences.append(f"A different pattern takes its place after {causes}.")
    else:
        sentences.append("Its pattern is found again in every test.")
    if follows:
        sentences.append(f"It follows {follows}, so part of it may be an artefact.")
    elif follows is None:
        sentences.append("Too few stars have T_eff, log g or S/N to check it against them.")
    sentences += _trend_sentences(results, "it", "Its")
    if follows or (lost["source"] != DROPPED_ELEMENTS).any():
        return FRAGILE, sentences
    return ROBUST if is_steady and not len(lost) and follows is not None else QUALIFIED, sentences


def _conclusions(budget: ErrorBudget) -> Iterator[str]:
    if results := _results(budget, BALANCE):
        yield from _balance_sentences(results)
    tests = budget.tests.dropna(subset="same_dominant")
    worst = tests.iloc[int(tests["same_dominant"].argmin())]
    yield (
        f"Up to {1 - worst['same_dominant']:.0%} of the stars change their dominant channel, "
        f"after {worst['cause']}."
    )
    if (tests["source"] == SHIFT).any():
        yield (
            f"{budget.shift_element} is the lowest element in {budget.shift_share:.0%} of the "
            "training stars, so its errors pass to all their other elements through the shift."
        )
    if not (tests["source"] == DROPPED_ELEMENTS).any():
        yield "No element could be left out, since this M needs them all."
    if not (tests["source"] == STELLAR_PARAMETERS).any():
        yield "The errors leave out the stellar parameters, which too few of these stars have."


def _balance_sentences(results: dict[str, dict[str, Any]]) -> Iterator[str]:
    mean = results[MEAN]
    ahead, behind = ["SN II", "delayed"][:: 1 if mean["value"] > 0 else -1]
    claim = f"On average the {ahead} channels outweigh the {behind} ones"
    yield {
        SURVIVES: f"{claim}, and that survives every test.",
        MARGINAL: f"{claim} in each test alone, but not if their errors add up.",
        FAILS: f"{claim}, but that does not survive {mean['limited_by']}.",
        NOT_DETECTED: "On average the SN II channels and the delayed ones weigh the same.",
    }[mean["status"]]
    yield from _trend_sentences(results, "the SN II share", "The SN II share's")
    if found := results.get(CROSSOVER):
        text = f"The two kinds are equal at [Mg/Fe] = {found['value']:z.2f}"
        if found["status"] == SURVIVES:
            yield f"{text} ({found['low']:z.2f} to {found['high']:z.2f})."
        else:
            yield f"{text}, but after {found['limited_by']} they do not cross."


def _trend_sentences(results: dict[str, dict[str, Any]], subject: str, its: str) -> Iterator[str]:
    """Say which of one channel's trends survive, and what undoes each of the others."""
    trends = [results[key] for key in TREND_COLUMNS if key in results]

    def having(status: str) -> list[dict[str, Any]]:
        return [trend for trend in trends if trend["status"] == status]

    if sure := having(SURVIVES):
        yield f"Even with all errors added, {subject} {_directions(sure, 'rises', 'falls')}."
    if close := having(MARGINAL):
        yield (
            f"In each test alone {subject} {_directions(close, 'rises', 'falls')}, but not if "
            "their errors add up."
        )
    for cause in dict.fromkeys(trend["limited_by"] for trend in having(FAILS)):
        undone = [trend for trend in having(FAILS) if trend["limited_by"] == cause]
        verb = "does" if len({trend["value"] > 0 for trend in undone}) == 1 else "do"
        yield f"{its} {_directions(undone, 'rise', 'fall')} {verb} not survive {cause}."
    if absent := having(NOT_DETECTED):
        yield f"No trend with {_listed(_labels(absent), 'or')} is detected."


def _directions(trends: list[dict[str, Any]], rising: str, falling: str) -> str:
    """Write trends as in "rises with age and |z| and falls with [Fe/H]"."""
    sides = {
        rising: [trend for trend in trends if trend["value"] > 0],
        falling: [trend for trend in trends if trend["value"] < 0],
    }
    phrases = [f"{verb} with {_listed(_labels(own), 'and')}" for verb, own in sides.items() if own]
    return " and ".join(phrases)


def _labels(trends: Iterable[dict[str, Any]]) -> list[str]:
    return ["age" if t["quantity"] == "age" else describe(t["quantity"]).label for t in trends]


def _listed(words: list[str], conjunction: str, most: int = 5) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"any of {len(words) - most + 1} other changes"]
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _results(budget: ErrorBudget, channel: str) -> dict[str, dict[str, Any]]:
    rows: list[Any] = budget.table[budget.table["channel"] == channel].to_dict("records")
    return {row["quantity"]: row for row in rows}
