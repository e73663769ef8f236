"""What do the channels leave unexplained, and might it be a systematic?"""

from decoded_app.charts.chart import Chart, Map, Plot
from decoded_app.figures import parts
from decoded_app.figures.counts import stars_in
from decoded_app.figures.figure import OneOf, figure
from decoded_app.figures.parts import LEAST
from decoded_app.figures.stars import Stars
from nmf_core.errors import InputError
from nmf_core.parallel import thread_map

_CAUSES = ("teff", "logg", "snr", "v_rad")
_GALAXY, _CHEMISTRY = ("R", "z"), ("fe_h", "mg_fe")
_SCALE = OneOf("residual_scale", "Colour scale", {"own": "One per element", "shared": "Shared"})


@figure("In the Galaxy", LEAST, _SCALE, about_fit_quality=True)
def residuals_in_the_galaxy(stars: Stars, least: int, residual_scale: str) -> Chart:
    """Map each element's residual in R and z."""
    return _residuals(stars, _GALAXY, least, residual_scale == "shared")


@figure("In the abundance plane", LEAST, _SCALE, about_fit_quality=True)
def residuals_in_abundances(stars: Stars, least: int, residual_scale: str) -> Chart:
    """Map each element's residual in [Fe/H] and [Mg/Fe]."""
    return _residuals(stars, _CHEMISTRY, least, residual_scale == "shared")


@figure("Possible causes", LEAST, about_fit_quality=True)
def possible_causes(stars: Stars, least: int) -> Chart:
    """Map quantities that the model does not see, in the planes of the residual maps."""
    causes = [name for name in _CAUSES if stars.has(name)]
    if not causes:
        raise InputError(
            "This store has no T_eff, log g, S/N or line-of-sight velocity. To add them, "
            "precompute again and --join a file that has them."
        )

    def row(plane: tuple[str, str]) -> dict[str, tuple[Plot, parts.Layer]]:
        scatter = parts.Scatter(stars, *plane)
        return {f"{name} in {scatter.name}": _cause(stars, scatter, name, least) for name in causes}

    rows, notes = parts.where_possible(row, [_GALAXY, _CHEMISTRY])
    found = {name: cause for causes_in_plane in rows for name, cause in causes_in_plane.items()}
    return Chart(
        "Quantities that the model does not see, in the planes of the residual maps, by star or as "
        f"medians in cells, for {stars_in(plot for plot, _ in found.values())}.",
        [plot for plot, _ in found.values()],
        {name: layer.table for name, (_, layer) in found.items()},
        columns=len(causes),
        notes=notes,
    )


def _residuals(stars: Stars, plane: tuple[str, str], least: int, shared: bool) -> Chart:
    scatter = parts.Scatter(stars, *plane)
    columns = [f"{element.lower()}_h_resid" for element in stars.elements]
    layers = thread_map(lambda name: scatter.layer(name, least), columns)
    common = parts.signed_scale("dex", *(layer.values for layer in layers)) if shared else None
    plots = [
        scatter.plot(layer, common or parts.signed_scale("", layer.values), element)
        for element, layer in zip(stars.elements, layers, strict=True)
    ]
    names = [name for name in _CAUSES if stars.has(name)]
    causes = thread_map(lambda name: _cause(stars, scatter, name, least), names)
    tables = zip([*stars.elements, *names], [*layers, *(layer for _, layer in causes)], strict=True)
    plots += [plot for plot, _ in causes]
    mean = "" if scatter.is_sparse else "mean "
    median = "medians of " if any(isinstance(layer.mark, Map) for _, layer in causes) else ""
    beside = f", beside {median}quantities that the model does not see" if causes else ""
    return Chart(
        f"Each element's {mean}residual (measured − generated, in dex){beside}, for "
        f"{stars_in(plots)}.",
        plots,
        parts.layer_tables(dict(tables)),
    )


def _cause(stars: Stars, scatter: parts.Scatter, name: str, least: int) -> tuple[Plot, parts.Layer]:
    layer = scatter.layer(name, least, median=True)
    return scatter.plot(layer, parts.value_scale("", layer.values), stars.label(name)), layer


FIGURES = (residuals_in_the_galaxy, residuals_in_abundances, possible_causes)
