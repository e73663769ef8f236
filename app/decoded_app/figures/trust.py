"""How far can each channel be trusted?"""

import numpy as np

from decoded_app.charts.chart import AxisSpec, Chart, Count, Line, Mark, Plot, Points, TableView
from decoded_app.charts.colours import FAINT
from decoded_app.figures import parts
from decoded_app.figures.figure import figure
from decoded_app.figures.parts import ALERT, SEED, of_available
from decoded_app.figures.stars import Stars
from decoded_app.figures.systematics import explained, leaving_out, stellar_parameters
from decoded_app.figures.transition import planted_transition
from nmf_core import analysis, trust
from nmf_core.trust.subsamples import subsample

_MOST_FOR_ERRORS = 20_000


@figure("Choosing M", SEED, about_fit_quality=True, fits_again=True)
def choosing_m(stars: Stars, seed: int) -> Chart:
    """Plot the held-out error, the mode of chi^2 and the agreement of starts against M."""
    found = trust.choose_channels(*stars.of_store, seed=seed, progress=stars.progress)
    table = found.table
    places = np.arange(len(table))
    x = AxisSpec("Number of channels, M", names=tuple(map(str, table["n_channels"])))
    error, supported = table["held_out"], table["supported"].to_numpy()
    held_out: list[Mark] = [
        Line(places, error),
        Points(
            places,
            error,
            interval=(error - table["held_out_error"], error + table["held_out_error"]),
        ),
        Points(places[supported], error[supported], ALERT, "supported", 9),
    ]
    modes: list[Mark] = [
        Line(places, table["perfect_mode"], FAINT, "perfect fit's mode", dashed=True),
        Line(places, table["mode"]),
        Points(places, table["mode"]),
    ]
    agreed = 100 * table["agreement"]
    agreement: list[Mark] = [Line(places, agreed), Points(places, agreed)]
    used = of_available(found.train_stars + found.test_stars, found.available)
    tested, trained = Count.of(found.test_stars), Count.of(found.train_stars)
    return Chart(
        f"Three tests of each M, for {used}: patterns are learned on {found.train_stars:,} and "
        f"judged on the other {found.test_stars:,}.",
        [
            Plot(x, AxisSpec("Held-out error, mean min(z², 25)"), held_out, count=tested),
            Plot(x, AxisSpec("Mode of reduced χ²", low=0), modes, count=tested),
            Plot(
                x,
                AxisSpec("Starts that found the best fit (%)", low=0, high=103),
                agreement,
                count=trained,
            ),
        ],
        {"choice": table},
        columns=3,
        notes=[
            found.sentence,
            "An M is supported if its error is within 5% plus two standard errors of the lowest.",
        ],
    )


@figure("Errors of f")
def fraction_errors(stars: Stars) -> Chart:
    """Plot the distribution of each fraction's error, and the error against the fraction."""
    fitted = stars.where(np.isfinite(stars["f1"]), "has fractions")
    some = stars.at_rows(np.sort(subsample(fitted.rows, _MOST_FOR_ERRORS, seed=0)))
    errors = trust.fraction_errors(*some.of_store, progress=stars.progress)
    spreads, maps, tables = [], [], {}
    for channel, colour in stars.colours.items():
        own = errors[f"e_{channel}"].to_numpy()
        tables[channel] = analysis.histogram(own)
        labels = {"title": stars.label(channel), "note": f"median {np.median(own):.3f}"}
        spreads.append(
            parts.histogram_panel(AxisSpec("Error"), tables[channel], colour=colour, **labels)
        )
        maps.append(parts.Scatter(some, channel, f"e_{channel}", (some[channel], own)).density()[0])
    tables["medians"] = errors.median().rename_axis("column").reset_index(name="median")
    return Chart(
        "Errors of the fractions, from the measurement errors and any missing elements with the "
        f"patterns held fixed, for {of_available(len(some), len(fitted))}.",
        spreads + maps,
        tables,
        columns=len(spreads),
        notes=["They are also columns, e_f1 and so on, for colours, filters and exports."],
    )


@figure("Orbit errors")
def orbit_errors(stars: Stars) -> Chart:
    """Plot the errors of six orbital quantities against their values."""
    stars["R"]  # says how to add orbits, where there are none
    found = trust.orbit_errors(stars.dataset.store, stars.rows, progress=stars.progress)
    drawn = stars.at_rows(found.error.index.to_numpy())

    def plot(name: str) -> Plot:
        x = stars.ruler(name)
        points = Points(drawn[name], found.error[name], size=4)
        # A logarithmic axis would hide the errors of 0 that exact inputs give.
        errors = found.error[name].dropna()
        y = AxisSpec("Its error", log=bool(len(errors) and (errors > 0).all()))
        count = Count.of(np.isfinite(drawn[name] + found.error[name]).sum(), columns=[name])
        return Plot(x, y, [points], count=count)

    summary = found.summary.assign(quantity=found.summary["quantity"].map(stars.label))
    headings = {
        "quantity": "Quantity",
        "median_error": "Median error",
        "error_90": "90th percentile",
    }
    return Chart(
        f"Errors of orbits, from {found.draws} draws of the astrometry of "
        f"{of_available(found.stars, found.available)}.",
        [plot(name) for name in ("R", "L_z", "J_R", "J_z", "ecc", "z_max")],
        {"summary": found.summary, "stars": found.error.assign(star_id=drawn.ids)},
        columns=2,
        notes=parts.exact_inputs(found),
        listing=TableView.of(summary[list(headings)], headings, labels="quantity"),
    )


FIGURES = (
    choosing_m,
    fraction_errors,
    orbit_errors,
    stellar_parameters,
    leaving_out,
    explained,
    planted_transition,
)
