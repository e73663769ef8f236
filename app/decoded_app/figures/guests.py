"""Where do your own stars lie on these channels?"""

import numpy as np

from decoded_app.charts.chart import Chart, Count, Map, Mark, Plot, Points, Rule, TableView
from decoded_app.charts.colours import FAINT, faded
from decoded_app.figures import parts
from decoded_app.figures.figure import figure
from decoded_app.figures.parts import ALERT, counted
from decoded_app.figures.stars import Stars
from decoded_app.state.uploads import Upload
from nmf_core.errors import InputError

_MOST_LISTED = 200


@figure("Over the disc", about_fit_quality=True)
def guests_over_the_disc(stars: Stars) -> Chart:
    """Draw the uploaded stars over the store's, in abundances, fit quality and fractions."""
    from nmf_core.projection import fraction_notes

    upload, store, model = _upload(stars), stars.dataset.store, stars.choices.model
    found = upload.projected(store, model)

    def plot(plane: tuple[str, str]) -> Plot:
        x, y = (upload.column(store, model, name) for name in plane)
        limit = [stars.choices.chi2_limit] if plane[1] == "chi2_red" else []
        scatter = parts.Scatter(stars, *plane, fine=True, taking_in=(x, np.r_[y, limit]))
        if not np.isfinite(x + y).any():
            raise InputError(f"No uploaded star has both {scatter.x.label} and {scatter.y.label}.")
        layer = scatter.density()[1]
        behind, count = layer.mark, Count.of(np.isfinite(x + y).sum(), f"over {layer.count}")
        marks: list[Mark] = [
            Map(behind.cells, rgba=faded(behind.cells.counts))
            if isinstance(behind, Map)
            else Points(behind.x, behind.y, FAINT, size=3),
            Points(x, y, ALERT, "your stars", 6 if len(x) < 300 else 3),
        ]
        cut = [Rule(y=at, label="χ² cut") for at in limit]
        return Plot(scatter.x, scatter.y, [*marks, *cut], count=count)

    pairs = zip(stars.channels[::2], stars.channels[1::2] + stars.channels[:1], strict=False)
    chi2, why_none = found.stars["chi2_red"], upload.why_no_fractions(store, model)
    planes = [("fe_h", "mg_fe")] + [("fe_h", "chi2_red")] * bool(chi2.count())
    try:
        plots, notes = parts.where_possible(plot, planes if why_none else [*planes, *pairs])
    except InputError as error:
        raise InputError(f"{why_none} {error}".strip()) from None
    if chi2.count():
        poor = int((chi2 >= stars.choices.chi2_limit).sum())
        notes.insert(0, f"Their median reduced χ² is {chi2.median():.2f}; {poor:,} fail the cut.")
    notes += [why_none] if why_none else fraction_notes(found.stars, stars.channels)
    if len(found.cost):
        notes.append('Some lack elements of the model: see "Missing elements".')
    return Chart(
        f"The {counted(len(chi2))} of {upload.name}, over {counted(len(stars))} of the store.",
        plots,
        {"stars": found.stars},
        notes=notes,
    )


@figure("Their fits", about_fit_quality=True)
def guest_fits(stars: Stars) -> Chart:
    """List the uploaded stars' fractions with their errors, or why they have none."""
    upload = _upload(stars)
    found = upload.projected(stars.dataset.store, stars.choices.model)
    table = found.stars.head(_MOST_LISTED)
    cells = table.filter(["star_id", "chi2_red", *stars.channels, "fe_h", "mg_fe", "fit_status"])
    for name in stars.channels:
        text = table[name].map("{:z.3f}".format) + table[f"e_{name}"].map(" ± {:.3f}".format)
        cells[name] = text.where(table[name].notna(), "–")
    first = f"first {_MOST_LISTED} of the " if len(found.stars) > _MOST_LISTED else ""
    listing = TableView.of(cells, {name: stars.label(name) for name in cells.columns})
    caption = f"The {first}{counted(len(found.stars))} of {upload.name}."
    return Chart(caption, [], {"stars": found.stars}, notes=found.notes, listing=listing)


@figure("Missing elements", about_fit_quality=True)
def missing_elements(stars: Stars) -> Chart:
    """List what each common set of missing elements costs the uploaded stars."""
    upload = _upload(stars)
    found = upload.projected(stars.dataset.store, stars.choices.model)
    if not len(found.cost):
        raise InputError(
            upload.why_no_fractions(stars.dataset.store, stars.choices.model)
            or "Every fitted star of this table has all the elements of the model."
        )
    headings = {"missing": "Missing", "stars": "Your stars", "withheld": "With a fraction withheld"}
    for channel in stars.channels:
        headings[f"{channel}_median"] = f"{channel}: median move"
        headings[f"{channel}_p84"] = f"{channel}: 84th percentile"
    return Chart(
        f"How far the fractions move for those of the {counted(len(found.stars))} of {upload.name} "
        "that lack elements, when they borrow them from the most similar stars.",
        [],
        {"cost": found.cost},
        listing=TableView.of(found.cost[list(headings)], headings),
    )


def _upload(stars: Stars) -> Upload:
    if stars.choices.upload is None:
        raise InputError(
            "Upload a table with [X/H] or [X/Fe] and their errors, such as a cluster's or a "
            "stream's, to see it on these channels. Some elements may be missing."
        )
    return stars.choices.upload


FIGURES = (guests_over_the_disc, guest_fits, missing_elements)
