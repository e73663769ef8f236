"""A selection's stars away from the server: as a HoloViews dataset, and as one HTML file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from decoded_app.charts.chart import SYNTHETIC_MARK, Chart, Count, Plot, star_count
from decoded_app.charts.chart_html import standalone_page
from decoded_app.explore.linked_chart import explanations, marked, panel_plots, stars_text
from decoded_app.explore.painting import Painter, Picture
from decoded_app.explore.panels import star_dots
from decoded_app.explore.scene import Scene
from decoded_app.explore.viewport import ViewRequest
from decoded_app.state.snapshot import Snapshot
from nmf_core.arrays import Integers
from nmf_core.columns import describe
from nmf_core.errors import InputError
from nmf_core.selection import FORMULA, column_values

MOST_STARS = 10_000
"""In an HTML file. A larger selection is sampled."""
_MOST_POINTS = 12 * MOST_STARS
"""In all the plots of a file, so that corner plots cannot make it too slow to use."""
_SIZE = (280, 240)
_RUG_HEIGHT = 0.08
_QUICK_TOPICS = ("Channels", "[X/H]", "[X/Fe]", "Position and velocity", "Orbit", "Residuals")


def star_dataset(snapshot: Snapshot, columns: Sequence[str] | None = None) -> Any:
    """Return the selected stars that pass the cut as a HoloViews dataset.

    Parameters
    ----------
    snapshot : Snapshot
        The selection, the model and the cut.
    columns : sequence of str, optional
        Columns of the store, or names of derived ones. By default: the catalogue's columns, the
        fractions, the abundances and their residuals, the orbits, the derived columns and those
        of the linked views.

    Returns
    -------
    holoviews.Dataset
        A row for each star. Its dimensions are ``star_id`` and the columns, with labels and units.
    """
    import holoviews as hv  # slow to import

    from decoded_app.charts.holoviews_plot import plain_text

    dataset, store, model = snapshot.dataset, snapshot.store, snapshot.model
    if columns is None:
        shown = {"chi2_red", *store.stars, *(a.name for p in snapshot.planes for a in p.axes)}
        names = store.column_names(model)
        columns = [n for n in names if n in shown or describe(n).topic in _QUICK_TOPICS]
        columns += snapshot.derived
    rows = dataset.rows(model, snapshot.chi2_max, snapshot.selection)
    table: dict[str, Any] = {"star_id": dataset.star_ids(rows)}
    dimensions = [hv.Dimension("star_id", label="Star")]
    for name in dict.fromkeys([columns] if isinstance(columns, str) else columns):
        if name == "star_id":
            continue
        key = FORMULA + snapshot.derived[name] if name in snapshot.derived else name
        dataset.check_column(key, model)
        table[name] = column_values(dataset, key, model)[rows]
        label = snapshot.label(key) if key in snapshot.channel_names else snapshot.symbol(key)
        label = plain_text(label)
        # HoloViews tells dimensions apart by their labels too.
        label = f"{label} ({name})" if any(d.label == label for d in dimensions) else label
        unit = None if key.startswith(FORMULA) else plain_text(store.describe(key).unit) or None
        dimensions.append(hv.Dimension(name, label=label, unit=unit))
    label = SYNTHETIC_MARK * store.manifest.synthetic
    return hv.Dataset(pd.DataFrame(table, copy=False), dimensions, label=label)


def linked_html(snapshot: Snapshot) -> bytes:
    """Return the linked views of a selection as a page that needs no server and no network."""
    return standalone_page(linked_views_chart(snapshot))


def linked_views_chart(snapshot: Snapshot) -> Chart:
    """Draw every linked view with the same stars as points: the selection, or a sample of it.

    Uploaded tables are left out, as they are from links, since such a file is made to pass on.
    """
    scene = Scene.of(snapshot)
    scene = replace(scene, overlays=tuple(each for each in scene.overlays if not each.is_upload))
    rows = np.flatnonzero(scene.chosen)
    if not len(rows):
        raise InputError(scene.dataset.why_none(scene.model, scene.selection))
    painter, views = Painter(scene), range(len(snapshot.planes))
    pictures = [
        painter.paint(ViewRequest.of(snapshot, index, _SIZE).viewport(scene), None)
        for index in views
    ]
    most = min(MOST_STARS, _MOST_POINTS // sum(len(picture.panels) for picture in pictures))
    sample = np.sort(np.random.default_rng(0).permutation(rows)[:most])
    plots = [plot for picture in pictures for plot in _plots_of_points(picture, sample)]

    caption = f"Linked views of {star_count(len(rows))}."
    notes = [stars_text(snapshot), f"This file holds up to {star_count(most)}."]
    if len(sample) < len(rows):
        caption = f"Linked views of a random sample: {len(sample):,} of {star_count(len(rows))}."
        notes.append("The points are the sample. Histograms, medians and contours use every star.")
    if any(subplot.y is None for picture in pictures for subplot in picture.viewport.subplots):
        notes.append("The points under a histogram are its stars, spread at random in height.")
    for picture in pictures:
        solid = [replace(panel, solid_from=1) for panel in picture.panels]
        notes += [*picture.key, *explanations(replace(picture, panels=solid))]
    chart = Chart(caption, plots, {}, min(3, len(plots)), [" ".join(dict.fromkeys(notes))])
    return marked(chart, snapshot)


def _plots_of_points(picture: Picture, sample: Integers) -> list[Plot]:
    """Return a view's plots with these stars as points, also those beyond its limits."""
    panels, counts = [], []
    for behind, panel in zip(picture.background.panels, picture.panels, strict=True):
        rows = sample[np.isfinite(behind.x[sample]) & np.isfinite(behind.y[sample])]
        subplot, (bottom, top) = behind.subplot, behind.subplot.window.y
        scale = picture.scale if subplot.y else None
        dots = star_dots(picture.scene, behind, rows, panel.sums.counts, scale)
        if subplot.y is None:
            heights = np.random.default_rng(0).uniform(0, _RUG_HEIGHT, len(rows))
            dots = replace(dots, y=bottom + heights * (top - bottom))
        panels.append(replace(panel, stars=dots))
        counts.append(Count.of(len(rows)))
    plots = panel_plots(replace(picture, panels=panels), name_stars=True)
    title = picture.viewport.title if picture.viewport.axes[0].hidden else ""
    return [replace(p, count=count, title=title) for p, count in zip(plots, counts, strict=True)]
