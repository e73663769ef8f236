"""The star component: one star's numbers, fractions and fit, in a narrow panel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from decoded_app.dashboard.components import Template
from decoded_app.dashboard.session import Session
from decoded_app.dashboard.tasks import LatestTaskRunner
from decoded_app.figures.star_details import StarSummary, star_summary
from decoded_app.state.snapshot import Snapshot

_LEFT, _RIGHT, _TOP, _BOTTOM = 36, 316, 8, 132
"""The frame of the plot of abundances, within the viewBox of star.html."""


class StarPanel:
    """Shows the star that the option "star" names, and follows the model and the selection.

    Parameters
    ----------
    session : Session
        The visitor's session.
    summarise : callable, optional
        Gives the star to show for a snapshot, or None. It runs off the event loop.
    on_close : callable, optional
        If given, the panel has a button that calls it.

    Attributes
    ----------
    layout
        Suits a width of 300 to 400 pixels, and scrolls if it is given too little height.
    """

    def __init__(
        self,
        session: Session,
        summarise: Callable[[Snapshot], StarSummary | None] = star_summary,
        on_close: Callable[[], object] | None = None,
    ) -> None:
        state = self._state = session.state
        self._on_close = on_close
        self.layout = Template("star.html", self._on_action, "star.css", sizing_mode="stretch_both")
        self._runner = LatestTaskRunner(
            session.document,
            lambda: _star_choices(state.snapshot),
            lambda choices, _: summarise(choices),
            self._draw,
            lambda: self._draw(None),
        )
        self._draw(None)
        state.watch(self._refresh, _star_choices)
        self._refresh()

    def _refresh(self) -> None:
        # Until a star has been opened, brushes cost this panel nothing.
        if self._shown or _star_choices(self._state.snapshot).options:
            self._runner.request()

    def _draw(self, star: StarSummary | None) -> None:
        self._shown = star
        self.layout.fill(
            star=star,
            plot=star and _abundance_plot(star.fit),
            chi2_limit=self._state.chi2_limit,
            closes=self._on_close is not None,
        )

    def _on_action(self, message: dict[str, Any]) -> None:
        if message["action"] == "close" and self._on_close:
            self._on_close()
        elif message["action"] == "details":
            self._state.show_figure("stars", "star")
        elif message["action"] == "twins":
            self._state.show_figure("twins", "twins")


def _star_choices(snapshot: Snapshot) -> Snapshot:
    """Return the part of a snapshot that a star's summary depends on."""
    options = {key: row for key, row in snapshot.options.items() if key in ("star", "own_star")}
    return snapshot.without_layout().replace(
        options=options, page=snapshot.page, figures=snapshot.figures
    )


def _abundance_plot(fit: pd.DataFrame) -> dict[str, Any] | None:
    """Lay out the measured and generated abundances, in the coordinates of star.html."""
    ends = fit["measured"] - fit["sigma"], fit["measured"] + fit["sigma"], fit["generated"]
    known = pd.concat(ends).dropna()
    if known.empty:
        return None
    margin = max(0.06 * (known.max() - known.min()), 0.01)
    limits = known.min() - margin, known.max() + margin
    ticks = [t for t in MaxNLocator(4).tick_values(*limits) if limits[0] <= t <= limits[1]]

    def height(values: Any) -> Any:
        return np.interp(values, limits, (_BOTTOM, _TOP)).round(1)

    step = (_RIGHT - _LEFT) / len(fit)
    placed = fit.assign(
        x=(_LEFT + step * (np.arange(len(fit)) + 0.5)).round(1),
        y=height(fit["measured"]),
        low=height(ends[0]),
        high=height(ends[1]),
        model=height(fit["generated"]),
    )
    line = placed.dropna(subset="generated")
    return {
        "ticks": [(height(tick), f"{round(tick, 6):zg}".replace("-", "−")) for tick in ticks],
        "names": list(zip(placed["x"], placed["element"], strict=True)),
        "points": placed.dropna(subset="measured").to_dict("records"),
        "line": " ".join(f"{x},{y}" for x, y in zip(line["x"], line["model"], strict=True)),
        "font_size": min(10.5, 0.62 * step),
    }
