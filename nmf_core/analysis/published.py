"""The numbers that Ness et al. (2026) report for DR19, to set beside a store's own."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Published:
    key: str
    """The same for one quantity in both papers."""
    paper: Literal["I", "II"]
    section: str
    quantity: str
    value: float
    unit: str = ""
    """Shares are given in "%"."""
    note: str = ""


PUBLISHED = (
    Published("stars", "I", "2", "Stars", 70_057),
    Published("stars", "II", "2.1", "Stars", 199_290),
    Published("elements", "I", "2", "Elements", 16),
    Published("elements", "II", "2.1", "Elements", 16),
    Published("analysis_stars", "II", "3.1", "Stars in the analysis sample", 169_443),
    Published("face_on_stars", "II", "Figure 1", "Stars in the face-on sample", 160_519),
    Published("circularity_stars", "I", "4.2", "Stars in the circularity sample", 65_313),
    Published("well_fitted_stars", "I", "4.3.1", "Stars with reduced χ² < 5", 65_580),
    Published("vertical_stars", "I", "4.5", "Stars in the vertical sample", 44_473),
    Published("chi2_mode", "I", "3.3", "Mode of reduced χ²", 1.0),
    Published("chi2_mode", "II", "2.2", "Mode of reduced χ²", 1.2),
    Published("below_2", "I", "3.3", "Reduced χ² < 2", 58, "%"),
    Published("below_3", "I", "3.3", "Reduced χ² < 3", 80, "%"),
    Published("below_3", "II", "2.2", "Reduced χ² < 3", 75, "%"),
    Published("below_5", "I", "4.2", "Reduced χ² < 5", 95, "%", "Figures 13 and 14 say 90%"),
    Published("below_5", "II", "2.2", "Reduced χ² < 5", 90, "%"),
    Published("metal_poor_failures", "I", "Figure 10", "Failures at [Fe/H] < -0.6", 30, "%"),
    Published("metal_rich_failures", "I", "Figure 10", "Failures at [Fe/H] > 0.3", 30, "%"),
    Published("low_L_z_failures", "I", "4.2", "Failures at L_z < 1000", 15, "%"),
    Published("eccentric_failures", "I", "Figure 10", "Failures at L_z < 1000, e > 0.5", 45, "%"),
    Published("crossover_mg_fe", "I", "4.3.1", "Prompt/delayed crossover in [Mg/Fe]", 0.05, "dex"),
    Published("crossover_age", "I", "4.3.1", "Prompt/delayed crossover in age", 3, "Gyr"),
    Published("prompt_dominant", "I", "4.4", "Stars dominated by an SN II channel", 60, "%"),
    Published("alpha_valley", "I", "5.2", "[Mg/Fe] of the α valley", 0.2, "dex"),
    Published("best_radial_modes", "II", "3.1.1", "Radial modes up to which AIC and BIC fall", 9),
    Published("transition_age", "II", "3.1.2", "Transition age", 6, "Gyr", "In the lowest |z| bin"),
    Published("groups", "II", "3.2.1", "Groups of ten or more stars, of 1,500", 1497),
    Published("group_size", "II", "3.2", "Mean stars in a group", 112),
    Published("group_size_scatter", "II", "3.2", "Standard deviation of group sizes", 50),
    Published("mono_age_share", "II", "3.3", "Groups with no measurable age spread", 48, "%"),
    Published(
        "age_dispersion", "II", "3.3", "Median intrinsic age spread of the other groups", 0.8,
        "Gyr", "Section 4 says 0.9 Gyr",
    ),
    Published("low_alpha_stars", "II", "Figure 8", "Low-α stars", 137_624),
    Published("high_alpha_stars", "II", "Figure 8", "High-α stars", 61_666),
)  # fmt: skip


def published_values(key: str) -> dict[str, Published]:
    """The papers that report a quantity, by "I" and "II"; a KeyError if neither does."""
    found: dict[str, Published] = {entry.paper: entry for entry in PUBLISHED if entry.key == key}
    if not found:
        raise KeyError(key)
    return found
