"""Where do your own stars lie on these channels?"""

import numpy as np

from decoded_app.charts.chart import Chart, Plot
from decoded_app.charts.listing import Listing
from decoded_app.charts.marks import Map, Mark, Points, Rule
from decoded_app.colours import FAINT, faded
from decoded_app.figures import parts
from decoded_app.figures.figure import figure
from decoded_app.figures.parts import ALERT, counted
from decoded_app.figures.stars import Stars
from decoded_app.guests import Upload
from nmf_core.errors import InputError

_MOST_LISTED = 200


@figure("Over the disc", about_fit_quality=True)
def guests_over_the_disc(stars: Stars) -> Chart:
    upload, store, model = _upload(stars), stars.dataset.store, stars.choices.model
    found = upload.projected(store, model)

    def plot(plane: tuple[str, str]) -> Plot:
        x, y = (upload.column(store, model, name) for name in plane)
        limit = [stars.choices.chi2_limit] if plane[1] == "chi2_red" else []
        scatter = parts.Scatter(stars, *plane, fine=True, taking_in=(x, np.r_[y, limit]))
        if not np.isfinite(x + y).any():
            raise InputError(f"No uploaded star has both {scatter.x.label} and {scatter.y.label}.")
        behind = scatter.density()[1].mark
        marks: list[Mark] = [
            Map(behind.cells, rgba=faded(behind.cells.counts))
            if isinstance(behind, Map)
            else Points(behind.x, behind.y, FAINT, size=3),
            Points(x, y, ALERT, "your stars", 6 if len(x) < 300 else 3),
        ]
        cut = [Rule(y=at, label="χ² cut") for at in limit]
        return Plot(scatter.x, scatter.y, [*marks, *cut])

    pairs = zip(stars.channels[::2], stars.channels[1::2] + stars.channels[:1], strict=False)
    plots, notes = parts.where_possible(plot, [("fe_h", "mg_fe"), ("fe_h", "chi2_red"), *pairs])
    chi2 = found.stars["chi2_red"]
    if chi2.count():
        poor = int((chi2 >= stars.choices.chi2_limit).sum())
        notes.insert(0, f"Their median reduced χ² is {chi2.median():.2f}; {poor:,} fail the cut.")
    if unfitted := len(chi2) - chi2.count():
        notes.append(f"Too few elements for fractions: {counted(unfitted)}.")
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
    upload = _upload(stars)
    found = upload.projected(stars.dataset.store, stars.choices.model)
    names = [
        n for n in ("star_id", "chi2_red", *stars.channels, "fe_h", "mg_fe") if n in found.stars
    ]
    first = f"first {_MOST_LISTED} of the " if len(found.stars) > _MOST_LISTED else ""
    listing = Listing.of(found.stars[names].head(_MOST_LISTED), {n: stars.label(n) for n in names})
    caption = f"The {first}{counted(len(found.stars))} of {upload.name}."
    return Chart(caption, [], {"stars": found.stars}, notes=found.notes, listing=listing)


@figure("Missing elements", about_fit_quality=True)
def missing_elements(stars: Stars) -> Chart:
    upload = _upload(stars)
    found = upload.projected(stars.dataset.store, stars.choices.model)
    if not len(found.cost):
        raise InputError("Every fitted star of this table has all the elements of the model.")
    headings = {"missing": "Missing", "stars": "Your stars"}
    for channel in stars.channels:
        headings[f"{channel}_median"] = f"{channel}: median move"
        headings[f"{channel}_p84"] = f"{channel}: 84th percentile"
    return Chart(
        "How far the fractions of the store's own stars move when they lose the elements that "
        f"some of the {counted(len(found.stars))} of {upload.name} lack.",
        [],
        {"cost": found.cost},
        listing=Listing.of(found.cost, headings),
    )


def _upload(stars: Stars) -> Upload:
    if stars.choices.upload is None:
        raise InputError(
            "Upload a table with [X/H] or [X/Fe] and their errors, such as a cluster's or a "
            "stream's, to see it on these channels. Some elements may be missing."
        )
    return stars.choices.upload


FIGURES = (guests_over_the_disc, guest_fits, missing_elements)
