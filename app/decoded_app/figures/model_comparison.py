"""Figures on whether other stars, elements or assumptions give the same channels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from decoded_app.charts.chart import (
    AxisSpec,
    Chart,
    Count,
    Line,
    Mark,
    Plot,
    Points,
    star_count,
)
from decoded_app.charts.colours import INK, MUTED, channel_colours
from decoded_app.charts.table_view import TableView
from decoded_app.figures.common_plots import (
    BANDS_PENDING,
    Scatter,
    needing_fractions,
    pattern_interval,
    pattern_marks,
    split_by,
)
from decoded_app.figures.figure import figure
from decoded_app.figures.figure_stars import Stars
from decoded_app.state.snapshot import Snapshot, model_label
from nmf_core import trust
from nmf_core.errors import InputError
from nmf_core.store import Model

_MIN_FLOW = 0.004
_MATCH_HEADINGS = {
    "first": "Channel",
    "second": "Its match",
    "similarity": "Cosine",
    "correlation": "Corr. of f",
    "median_change": "Median size of Δf",
}


@figure("compared_patterns", "Patterns", about_fit_quality=True, work=None)
def compared_patterns(stars: Stars, other_model: Model) -> Chart:
    """Plot each pattern with its match in another model."""
    with stars.dataset.reserve("figure", len(stars), stars.progress):
        models, found = _compared(stars, other_model)
    bands = stars.bands(*models)
    is_draft = len(bands) < len(models)
    store, places = stars.store, np.arange(len(found.elements))

    def marks(side: int, channel: str) -> list[Mark]:
        model, shares = models[side], found.patterns[side].loc[channel]
        # Both are drawn summing to 1 over the elements that they share, and so are their errors.
        total = store.patterns(model).loc[channel, list(found.elements)].sum() or 1
        interval = pattern_interval(bands.get(model), channel, found.elements, 1 / total)
        if side:  # beside the middle of the bar, where the other model's error bar is
            return [Points(places + 0.2, shares, INK, model_label(model), 7, interval)]
        return pattern_marks(shares, stars.colours[channel], interval)

    x, y = AxisSpec("", names=found.elements), AxisSpec("Share", low=0)
    learned = [stars.training_size(model) for model in models]
    plots = [
        Plot(
            x,
            y,
            marks(0, pair["first"]) + marks(1, pair["second"]),
            _pair_title(stars, pair),
            count=Count.of(learned),
        )
        for pair in found.channels.to_dict("records")
    ]
    for side, channels in enumerate(found.unmatched):
        for channel in channels:
            title = f"{channel} of {model_label(models[side])} has no match"
            plots.append(Plot(x, y, marks(side, channel), title, count=Count.of(learned[side])))
    first, second = map(model_label, models)
    caveats = [f"{model_label(m)}: {own.caveat}" for m, own in bands.items() if own and own.caveat]
    rescaled = any(len(store.patterns(m).columns) > len(found.elements) for m in models)
    return Chart(
        f"The patterns of {first} (bars) and of {second} (dots), with error bars; they were "
        f"learned on {learned[0]:,} and {star_count(learned[1])}.",
        plots,
        {"channels": found.channels}
        | {model_label(m): p.reset_index() for m, p in zip(models, found.patterns, strict=True)},
        columns=1 if len(plots) < 4 else 2,
        notes=[
            *(_recipe_note(stars, model) for model in models),
            *_doubt_notes(found, ("", second)),
            *caveats,
            *[f"Patterns are rescaled to the {len(found.elements)} shared elements."] * rescaled,
            *[BANDS_PENDING] * is_draft,
        ],
        is_draft=is_draft,
    )


@figure("compared_fractions", "Star by star", about_fit_quality=True)
def compared_fractions(stars: Stars, other_model: Model) -> Chart:
    """Plot each star's fractions and chi^2 under one model against those under another."""
    models, found = _compared(stars, other_model)
    labels = model_label(models[0]), model_label(models[1])
    caption = f"Each star's fractions and χ² under {labels[0]} and {labels[1]}"
    chart = _star_by_star(stars, found, labels, f"{caption}, for {star_count(found.stars)}.")
    return needing_fractions(chart)


@figure("train_and_test", "Train and test", about_fit_quality=True, work="fit")
def train_and_test(stars: Stars, train: str, test: str) -> Chart:
    """Compare patterns learned on one set of stars with another set's own."""
    ours = stars.subset(train, cut=False)
    others = stars.subset(test, cut=False) if test else ~ours
    store, model = stars.store, stars.model
    found = trust.train_and_test(store, model, ours, others, progress=stars.progress)
    names = train or "the selection", test or "all other stars"
    return _transfer(
        stars,
        found,
        f"Patterns learned on {names[0]} ({star_count(found.train_stars)}) and applied to "
        f"{names[1]} ({star_count(found.test_stars)}), against those stars' own patterns.",
    )


@figure("split_in_half", "50/50 split", about_fit_quality=True, work="fit")
def split_in_half(stars: Stars, seed: int) -> Chart:
    """Compare the patterns learned on two random halves of the stars."""
    found = trust.split_half(*stars.trust_arguments, seed=seed, progress=stars.progress)
    chart = _transfer(
        stars,
        found,
        f"Patterns learned on a random {star_count(found.train_stars)} and applied to the other "
        f"{found.test_stars:,}, against those stars' own patterns.",
    )
    return needing_fractions(chart)


@figure("splitting", "As M grows", about_fit_quality=True)
def splitting(stars: Stars) -> Chart:
    """Draw how the channels split as M grows."""
    stars.require_some()
    store = stars.store
    found = trust.channel_splitting(store, rows=stars.rows)
    places, nodes, links = {}, list[Mark](), list[Mark]()
    for x, (model, own) in enumerate(split_by(found.channels, "model").items()):
        for rank, (row, colour) in enumerate(
            zip(own.to_dict("records"), channel_colours(list(own["name"])), strict=True)
        ):
            y = (len(own) - 1) / 2 - rank
            places[model, row["channel"]] = x, y, colour
            size = 5 + 34 * np.sqrt(row["mean_fraction"])
            nodes.append(Points([x], [y], colour, row["name"], size))
    drawn = found.links["flow"] > _MIN_FLOW
    for link in found.links[drawn].to_dict("records"):
        x0, y0, colour = places[link["model"], link["channel"]]
        x1, y1, _ = places[link["next_model"], link["next_channel"]]
        links.append(Line([x0, x1], [y0, y1], colour, width=0.4 + 28 * link["flow"]))
    reach = max(store.channel_counts) / 2 + 0.1
    x_axis = AxisSpec("Number of channels, M", names=tuple(map(str, store.channel_counts)))
    y_axis = AxisSpec("", low=-reach, high=reach, names=("",))
    chart = Chart(
        "Each pattern as a mixture of the next model's, with areas and widths by mean fraction in "
        f"{star_count(found.stars)}.",
        [Plot(x_axis, y_axis, [*links, *nodes], count=Count.of(found.stars))],
        {"channels": found.channels, "links": found.links.assign(drawn=drawn)},
        notes=[f"Links that carry a mean fraction of {_MIN_FLOW:g} or less are not drawn."],
    )
    return needing_fractions(chart)


def compared_model(choices: Snapshot, chosen: Model) -> Model:
    """Return the model that is set against the open one: `chosen`, unless it is empty or the same.

    A visitor who goes back from a refit to the model that it was compared with gets the refit.
    """
    store, model = choices.store, choices.model
    if chosen not in ("", model):
        return chosen
    if chosen and (refits := [key for key in store.refits if key != model]):
        return refits[-1]
    stored = [m for m in store.channel_counts if m != model]
    return min(stored, key=lambda m: abs(m - len(choices.channel_names) - 0.1), default=model)


def _compared(stars: Stars, chosen: Model) -> tuple[tuple[Model, Model], trust.ModelComparison]:
    store, model, other = stars.store, stars.model, compared_model(stars.choices, chosen)
    if other == model:
        raise InputError("This store has one model: refit it to have another to compare with.")
    stars.require_some()
    return (model, other), trust.compare_models(store, model, other, stars.rows)


def _pair_title(stars: Stars, pair: Mapping[Any, Any]) -> str:
    match = f"{pair['second']} ({pair['second_name']})"
    return f"{stars.label(pair['first'])} and {match}: cosine {pair['similarity']:.3f}"


def _recipe_note(stars: Stars, model: Model) -> str:
    """Say how a model departs from the papers' choices."""
    store = stars.store
    recipe, usual = trust.Recipe.of(store, model), trust.Recipe()
    left_out = [x for x in store.elements if x not in store.patterns(model)]
    changes = [f"M={recipe.n_channels}"] * isinstance(model, str)
    if recipe.selection:
        text = recipe.selection.text()
        changes.append(f"trained on {text[:80]}{'…' * (len(text) > 80)}")
    changes += [f"without {', '.join(left_out)}"] if left_out else []
    changes += [f"{x} less {shift:g} dex" for x, shift in recipe.zero_points]
    changes += store.summary(model).corrections.describe_trends(store.stars)
    for name in ("error_floor", "added_error", "shift", "solver", "seed"):
        if (value := getattr(recipe, name)) != getattr(usual, name):
            changes.append(f"{name.replace('_', ' ')} {value}")
    return f"{model_label(model)}: {'; '.join(changes)}." if changes else ""


def _doubt_notes(found: trust.ModelComparison, labels: Sequence[str]) -> list[str]:
    pairs = zip(labels, found.doubts, strict=True)
    return [f"In doubt, for {label}: {doubt}." for label, doubt in pairs if label and doubt]


def _star_by_star(
    stars: Stars, found: trust.ModelComparison, labels: tuple[str, str], caption: str
) -> Chart:
    first, second = found.fractions
    pairs = [(p["first"], p["second"], p["first_name"]) for p in found.channels.to_dict("records")]
    plots = []
    for ours, theirs, title in [*pairs, ("chi2_red", "chi2_red", "")]:
        columns = second[theirs].to_numpy(), first[ours].to_numpy()
        scatter = Scatter(stars, theirs, ours, columns)
        widest = (0.01, 1e4) if ours == "chi2_red" else (0.0, 1.0)
        ends = np.clip(widest, min(map(np.min, columns)) or 1e-9, max(map(np.max, columns)))
        plot, _ = scatter.density(title, Line(ends, ends, MUTED, dashed=True, width=1))
        what = ("Reduced χ²",) * 2 if ours == "chi2_red" else (ours, theirs)
        y, x = (f"{name} of {label}" for name, label in zip(what, labels, strict=True))
        plots.append(replace(plot, x=replace(plot.x, label=x), y=replace(plot.y, label=y)))
    medians = found.chi2["median"]
    notes = [
        f"The dominant channel stays the same in {round(found.same_dominant * found.stars):,} of "
        f"{star_count(found.stars)} ({found.same_dominant:.1%}). Their median reduced χ² is "
        f"{medians['first']:.2f} for {labels[0]} and {medians['second']:.2f} for {labels[1]}."
    ]
    if len(found.elements) < len(stars.elements):
        notes.append(f"Fractions are rescaled to the {len(found.elements)} shared elements.")
    return Chart(
        caption,
        plots,
        {"channels": found.channels, "chi2": found.chi2.reset_index(names="model")},
        notes=notes + _doubt_notes(found, labels),
        table_view=TableView.of(found.channels[list(_MATCH_HEADINGS)], _MATCH_HEADINGS),
    )


def _transfer(stars: Stars, found: trust.Transfer, caption: str) -> Chart:
    chart = _star_by_star(stars, found.comparison, ("the trained basis", "their own"), caption)
    shared = f"The {star_count(found.shared_stars)} in both sets flatter the test."
    return replace(
        chart,
        tables={**chart.tables, "chi2": found.chi2},
        notes=[*chart.notes, *([shared] if found.shared_stars else [])],
    )
