"""Figures on how the channels are arranged in the disc's height, radius and azimuth."""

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
from decoded_app.charts.colours import INK
from decoded_app.figures import common_plots as common
from decoded_app.figures.common_plots import ALERT, Scatter, split_by, stars_in
from decoded_app.figures.figure import MAX_MODES, figure
from decoded_app.figures.figure_stars import FRACTIONS, Stars
from nmf_core import analysis
from nmf_core.analysis.maps import MIN_STARS_PER_CELL
from nmf_core.analysis.radial import SHARED


@figure("vertical_motion", "Vertical motion")
def vertical_motion(
    stars: Stars,
    vertical_height: float,
    inner_radius: float,
    outer_radius: float,
    per_bin: int,
    smooth: float,
) -> Chart:
    """Plot each channel's mean fraction against the energy of vertical motion."""
    place = f"at {inner_radius:g} < R < {outer_radius:g} and |z| < {vertical_height:g} kpc"
    stars.require("R")
    ring = (stars["R"] > inner_radius) & (stars["R"] < outer_radius)
    stars = stars.where(ring & (stars["abs_z"] < vertical_height), f"lies {place}")
    found = analysis.vertical_trend(
        stars["z"], stars["v_z"], stars["nu_z"], stars.fractions, per_bin=per_bin, smooth=smooth
    )
    scatter, energy = Scatter(stars, "z", "v_z"), AxisSpec("√(v_z² + (ν_z z)²) (km/s)")
    trends, maps, layers = [], [], {}
    for fit, trend in zip(
        found.fits.to_dict("records"), split_by(found.trend).values(), strict=True
    ):
        channel = fit["name"]
        marks = common.trend_marks(trend, stars.colours[channel])
        marks.append(Line(trend["x"], trend["line"], INK, "linear fit", dashed=True, width=1))
        slope = f"slope {100 * fit['slope']:+.3f} ± {100 * fit['slope_error']:.3f}\nper 100 km/s"
        title, count = stars.label(channel), common.trend_count(trend, "z", "v_z", channel)
        trends.append(Plot(energy, AxisSpec("Mean fraction"), marks, title, slope, count=count))
        layer = layers[f"{channel} in z, v_z"] = scatter.layer(channel, MIN_STARS_PER_CELL)
        maps.append(scatter.plot(layer, common.value_scale("", layer.values)))
    return Chart(
        "Mean fractions against a proxy of vertical energy, with slopes per 100 km/s, and "
        f"fractions in z and v_z, for {stars_in([*trends, *maps])} {place}.",
        [*trends, *maps],
        {
            "linear fits": found.fits.assign(slope_unit="per km/s"),
            "trends": found.trend,
            **common.layer_tables(layers),
        },
        columns=len(trends),
    )


@figure("radial_modes", "Radial modes")
def radial_modes(
    stars: Stars, n_modes: int, radial_bin: float, radial_height: float, basis: str
) -> Chart:
    """Plot the mean fractions against R with their fitted modes, and the scores of each D."""
    stars = _near_the_plane(stars, radial_height)
    # The largest D take seconds, so a draft has only what the curves need.
    found = analysis.radial_modes(
        stars["R"],
        stars.fractions,
        width=radial_bin,
        most_modes=n_modes if stars.allow_draft else MAX_MODES,
        separate=basis != SHARED or not stars.allow_draft,
        progress=stars.progress,
    )
    drawn, notes = _fitted_count(found, n_modes, basis)
    notes += ["The other fits are on the way."] if stars.allow_draft else []
    curves, profiles = found.curves(drawn, basis), split_by(found.profile)
    marks: list[Mark] = []
    for channel, curve in split_by(curves).items():
        bins, colour = profiles[channel], stars.colours[channel]
        interval = bins["mean"] - bins["error"], bins["mean"] + bins["error"]
        marks.append(Line(curve["R"], curve["model"], colour, stars.label(channel), width=1.4))
        marks.append(Points(bins["R"], bins["mean"], colour, interval=interval))
    scores: list[Mark] = []
    for kind, table in split_by(found.scores, "basis").items():
        colour = INK if kind == SHARED else ALERT
        scores.append(Line(table["n_modes"], table["bic"], colour, f"BIC, {kind}"))
        scores.append(Line(table["n_modes"], table["aic"], colour, f"AIC, {kind}", dashed=True))
    at_d = found.scores[found.scores["n_modes"] == drawn].to_dict("records")
    quoted = "; ".join(
        f"{row['basis']} basis: reduced χ² {row['chi2_red']:.2f}, AIC {row['aic']:,.0f}, "
        f"BIC {row['bic']:,.0f}"
        for row in at_d
    )
    count = Count.of(found.stars, f"bins of {radial_bin:g} kpc", ["R", FRACTIONS])
    y = AxisSpec("AIC and BIC (lower is better)", log=True)
    return Chart(
        f"Mean fractions in {radial_bin:g} kpc bins, fitted with {drawn} {basis} damped modes "
        f"exp(−aR) cos(bR), for {star_count(found.stars)} at |z| < {radial_height:g} kpc.",
        [
            Plot(stars.axis("R"), AxisSpec("Mean fraction"), marks, count=count),
            Plot(AxisSpec("Modes, D"), y, scores, count=count),
        ],
        {
            "profiles": found.profile,
            "scores": found.scores,
            "modes": found.modes(drawn, basis),
            "curves": curves,
        },
        columns=2,
        notes=[f"At D = {drawn}, {quoted}.", *notes],
        is_draft=stars.allow_draft,
    )


@figure("face_on_residuals", "Face-on residuals")
def face_on_residuals(
    stars: Stars, n_modes: int, radial_bin: float, radial_height: float, least: int
) -> Chart:
    """Map what the radial trends leave of the fractions and of [Fe/H]."""
    stars = _near_the_plane(stars, radial_height)
    modes = analysis.radial_modes(
        stars["R"], stars.fractions, width=radial_bin, most_modes=n_modes, separate=False
    )
    drawn, notes = _fitted_count(modes, n_modes, SHARED)
    fe_h = stars["fe_h"] if stars.has("fe_h") else None
    bins = analysis.Bins(common.cells_per_side(len(stars)))
    found = analysis.disc_residuals(
        stars["x"],
        stars["y"],
        stars.fractions,
        modes,
        fe_h,
        n_modes=drawn,
        x_bins=bins,
        y_bins=bins,
        least=least,
    )
    x, y = stars.axis("x"), stars.axis("y")
    plots = []
    for name, cells in found.maps.items():
        layer, title = common.mean_layer(cells, least, "x", "y", name), f"Δ {stars.label(name)}"
        scale = common.signed_scale("", layer.values)
        plots.append(Plot(x, y, [layer.mark], title, layer.why_empty, scale, True, layer.count))
    if found.gradient is not None:
        slope = f"{found.gradient:+.4f} ± {found.gradient_error:.4f} dex/kpc"
        notes.append(f"The line taken from these stars' [Fe/H] has a slope of {slope}.")
    return Chart(
        f"Mean fractions less {drawn} shared radial modes, and [Fe/H] less a straight line in R, "
        f"for {stars_in(plots)} at |z| < {radial_height:g} kpc.",
        plots,
        {name: cells.table() for name, cells in found.maps.items()},
        notes=notes,
    )


def _near_the_plane(stars: Stars, height: float) -> Stars:
    stars.require("abs_z")
    return stars.where(stars["abs_z"] < height, f"lies at |z| < {height:g} kpc")


def _fitted_count(found: analysis.RadialModes, n_modes: int, basis: str) -> tuple[int, list[str]]:
    most = found.most_modes(basis)
    if not 0 < most < n_modes:
        return n_modes, []
    return most, [f"These {len(found.radii)} radial bins allow no more than D = {most}."]
