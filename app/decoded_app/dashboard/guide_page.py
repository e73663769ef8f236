"""The Guide: what a channel is, shown on the store's own stars; worked examples; the glossary."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from decoded_app.charts.colours import channel_colours
from decoded_app.dashboard.column_picker import everyday_words
from decoded_app.dashboard.session import Session, StarCounts
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.state.examples import TOURS, open_tour, why_unavailable
from decoded_app.state.pages import GUIDE, SECTIONS
from decoded_app.state.snapshot import Snapshot
from nmf_core.parallel import Progress, silent
from nmf_core.star import star_fit

INTRODUCTION, EXAMPLES, GLOSSARY = "introduction", "ready_made_views", "glossary"
_CHAPTERS = {INTRODUCTION: "What a channel is", EXAMPLES: "Worked examples", GLOSSARY: "Glossary"}
"""By their keys, which saved views hold as the figure of this page."""
_CANDIDATES = 20_000
_LONGEST_SEARCH = 200


@dataclass(frozen=True)
class ExampleStar:
    """One star's fit, as the Guide draws it."""

    row: int
    star_id: str
    chi2_red: float
    fractions: list[float]
    fit: pd.DataFrame
    """As `star_fit` gives it, without the elements that the star lacks."""
    ticks: list[float]
    """In dex. The first and the last are the limits of the picture."""

    @classmethod
    def of(cls, snapshot: Snapshot, row: int) -> "ExampleStar":
        """Describe the star in a row of the store."""
        store, model = snapshot.store, snapshot.model
        fit = star_fit(store, row, model).dropna(subset=["measured", "generated"])
        drawn = np.r_[fit.offset, fit.generated, fit.measured - fit.sigma, fit.measured + fit.sigma]
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(drawn.min(), drawn.max())
        return cls(
            row,
            snapshot.dataset.star_ids(np.array([row]))[0],
            float(store.column("chi2_red", model)[row]),
            [float(store.column(channel, model)[row]) for channel in store.channels(model)],
            fit,
            [round(float(tick), 6) + 0.0 for tick in ticks],
        )


def contrasting_stars(snapshot: Snapshot) -> list[ExampleStar]:
    """Return a typical well-fitted star from the fifth with the most f1, and one with the least."""
    store, model = snapshot.store, snapshot.model
    step = max(1, len(store) // _CANDIDATES)
    names = [*store.channels(model), "chi2_red"]
    rows = pd.RangeIndex(0, len(store), step)
    stars = pd.DataFrame({name: store.column(name, model)[::step] for name in names}, rows).dropna()
    if stars.empty:
        return []
    well_fitted = stars[stars.chi2_red <= stars.chi2_red.quantile(0.25)]
    fractions = well_fitted.drop(columns="chi2_red").sort_values("f1", ascending=False)
    fifth = max(1, len(fractions) // 5)
    ends = fractions.head(fifth), fractions.tail(fifth)
    typical = (end.index[int(np.argmin((end - end.mean()).abs().sum(axis=1)))] for end in ends)
    return [ExampleStar.of(snapshot, int(row)) for row in dict.fromkeys(typical)]


def glossary(snapshot: Snapshot, search: str = "") -> list[tuple[str, str, str, str]]:
    """List the name, label, topic and meaning of each column that has all the words of `search`."""
    store = snapshot.store
    names = dict.fromkeys([*snapshot.dataset.column_names(snapshot.model), *store.stars, "group"])
    rows = [
        (c.name, snapshot.label(c.name), c.topic, c.meaning) for c in map(store.describe, names)
    ]
    rows += [(name, name, "Derived", text[:200]) for name, text in snapshot.derived.items()]

    def matches(row: tuple[str, ...]) -> bool:
        text = " ".join([*row, everyday_words(row[0])]).lower()
        return all(word in text for word in search.lower().split())

    return list(filter(matches, rows))


_Request = tuple[Snapshot, str, str] | None
"""The stars, the chapter and the words that are searched for; None on another page."""


def guide_context(request: _Request, _: Progress = silent) -> dict[str, Any] | None:
    """Work out what guide.html shows. This runs off the event loop."""
    if request is None:
        return None
    snapshot, chapter, search = request
    store, model = snapshot.store, snapshot.model
    context = {"chapters": _CHAPTERS, "chapter": chapter, "counts": StarCounts.of(snapshot)}
    if chapter == GLOSSARY:
        return context | {"columns": glossary(snapshot, search), "search": search}
    if chapter == EXAMPLES:
        reasons = {name: why_unavailable(snapshot, name) for name in TOURS}
        return context | {"tours": TOURS, "reasons": reasons, "sections": SECTIONS}
    colours = channel_colours(store.names(model))
    return context | {
        "store": store,
        "chi2_max": snapshot.chi2_max if snapshot.use_chi2_cut else None,
        "patterns": store.patterns(model),
        "names": snapshot.channel_names,
        "colours": dict(zip(snapshot.channel_names, colours, strict=True)),
        "stars": contrasting_stars(snapshot),
    }


class GuidePage:
    """The Guide's three chapters, of which one is open."""

    def __init__(self, session: Session) -> None:
        self._state, self._counts = session.state, session.counts
        self.layout = session.template(
            "guide.html", self._on_action, css="guide.css", sizing_mode="stretch_both"
        )
        self._runner = LatestTaskRunner(
            session.document, self._request, guide_context, self._draw, self._counts.fail
        )
        self._runner.request()
        self._state.watch(self._runner.request, lambda _: self._request())

    def _request(self) -> _Request:
        now = self._state.snapshot
        if now.page != GUIDE:
            return None
        chapter, search = now.figures.get(GUIDE, ""), str(now.options.get("search", ""))
        return now.without_layout(), chapter if chapter in _CHAPTERS else INTRODUCTION, search

    def _draw(self, context: dict[str, Any] | None) -> None:
        if context:
            self._counts.draw(context["counts"])
            self.layout.fill(**context)

    def _on_action(self, message: dict[str, Any]) -> None:
        match message["action"]:
            case "chapter":
                self._state.show_figure(GUIDE, message["figure"])
            case "search":
                self._state.set_option("search", message["value"][:_LONGEST_SEARCH])
            case "tour":
                open_tour(self._state, message["name"])
            case "star":
                self._state.show_star(int(message["row"]))
