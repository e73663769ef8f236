"""True abundances: four planted channels for the disc, and accreted stars that do not obey them."""

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.catalog.mock.milky_way import SUN, Arrays, Population, circular_speed
from nmf_core.columns import ELEMENTS, abundance_column, fraction_columns

# An element's shares sum to 1, so an error in a star's offset moves fractions but spoils no fit.
# O, Al, Mn and Ce each trace one channel. V belongs to none: it marks the offset, which lets the
# per-star shift find the planted coefficients again.
# fmt: off
_ELEMENTS = {
    #       early  late  Ia    AGB    scatter  accreted [X/Fe]
    "O":  ((1.00, 0.00, 0.00, 0.00),  0.012,   0.25),
    "Mg": ((0.78, 0.16, 0.06, 0.00),  0.009,   0.15),
    "Al": ((0.00, 1.00, 0.00, 0.00),  0.016,  -0.18),
    "Si": ((0.30, 0.50, 0.12, 0.08),  0.010,   0.11),
    "S":  ((0.85, 0.00, 0.00, 0.15),  0.030,   0.30),
    "K":  ((0.52, 0.33, 0.15, 0.00),  0.040,   0.16),
    "Ca": ((0.05, 0.65, 0.10, 0.20),  0.012,   0.08),
    "Ti": ((0.08, 0.62, 0.12, 0.18),  0.020,  -0.02),
    "V":  ((0.00, 0.00, 0.00, 0.00),  0.005,  -0.20),
    "Cr": ((0.00, 0.24, 0.76, 0.00),  0.030,  -0.13),
    "Mn": ((0.00, 0.00, 1.00, 0.00),  0.013,  -0.30),
    "Fe": ((0.03, 0.32, 0.53, 0.12),  0.007,   0.00),
    "Co": ((0.35, 0.00, 0.65, 0.00),  0.038,  -0.14),
    "Ni": ((0.24, 0.12, 0.64, 0.00),  0.010,  -0.08),
    "Ce": ((0.00, 0.00, 0.00, 1.00),  0.040,  -0.15),
    "Nd": ((0.15, 0.00, 0.00, 0.85),  0.050,   0.10),
}
# fmt: on
_SHARES = np.array([_ELEMENTS[element][0] for element in ELEMENTS]).T
_SCATTER = np.array([_ELEMENTS[element][1] for element in ELEMENTS])
_ACCRETED_RATIOS = np.array([_ELEMENTS[element][2] for element in ELEMENTS])
_IRON = ELEMENTS.index("Fe")

TRUE_PATTERNS: Floats = _SHARES / _SHARES.sum(axis=1, keepdims=True)
"""Early SN II, late SN II, SN Ia and AGB, by `ELEMENTS`. Each pattern sums to 1."""
TRUE_PATTERNS.flags.writeable = False


def draw_chemistry(rng: np.random.Generator, stars: Arrays) -> Arrays:
    """Draw `{x}_h`, and the `offset`, `amplitude` and fractions behind them (NaN if accreted)."""
    fe_h = _draw_metallicity(rng, stars)
    coefficients = _draw_levels(rng, stars, fe_h) * _SHARES.sum(axis=1)
    shifted = coefficients @ TRUE_PATTERNS
    offset = fe_h - shifted[:, _IRON]
    abundances = offset[:, None] + shifted

    accreted = stars["population"] == Population.ACCRETED
    abundances[accreted] = _draw_accreted(rng, fe_h[accreted])
    coefficients[accreted] = offset[accreted] = np.nan

    # A few stars stray far from the channels, and more of them at either end in [Fe/H].
    straying = rng.lognormal(-0.1, 0.63, len(fe_h)) * (1 + np.minimum(2 * (fe_h + 0.15) ** 2, 1))
    abundances += straying[:, None] * _SCATTER * rng.normal(size=abundances.shape)

    amplitude = coefficients.sum(axis=1)
    return {
        "offset": offset,
        "amplitude": amplitude,
        **dict(zip(fraction_columns(4), coefficients.T / amplitude, strict=True)),
        **dict(zip(map(abundance_column, ELEMENTS), abundances.T, strict=True)),
    }


def _draw_metallicity(rng: np.random.Generator, stars: Arrays) -> Floats:
    age, deviate = stars["age"], rng.normal(size=len(stars["age"]))
    guiding_radius = stars["R"] * stars["v_phi"] / circular_speed(stars["R"])
    # Older stars have migrated further from the radius whose gas they were made of.
    birth_radius = guiding_radius + deviate * 1.35 * np.sqrt(age)
    gradient = -0.066 * (birth_radius - SUN.ro) - 0.018 * age
    thin = -0.1 + 0.68 * np.tanh((gradient + 0.1) / 0.68)
    thick = -0.41 - 0.115 * (age - 10.3) + 0.15 * deviate
    return np.choose(stars["population"], [thin, thick, -1.02 + 0.24 * deviate])


def _draw_levels(rng: np.random.Generator, stars: Arrays, fe_h: Floats) -> Floats:
    """How far each channel's tracer lies above the star's offset, in dex; stars by channels."""
    age, n = stars["age"], len(fe_h)
    low_alpha = stars["population"] == Population.LOW_ALPHA
    knots = [-1.0, -0.6, -0.35, -0.1, 0.15, 0.45]

    def track(low: list[float], high: list[float]) -> Floats:
        """A tracer's [X/Fe] along the star's own alpha sequence."""
        return np.where(low_alpha, np.interp(fe_h, knots, low), np.interp(fe_h, knots, high))

    prompt = rng.normal(0, 0.02, n) + np.where(low_alpha, 0.009 * (age - 4), 0)
    early = track([0.19, 0.16, 0.11, 0.05, 0.02, 0.03], [0.40, 0.37, 0.31, 0.20, 0.13, 0.10])
    late = track([0.02, 0.04, 0.06, 0.04, -0.02, -0.08], [0.14, 0.23, 0.26, 0.21, 0.1, 0.03])
    agb = track([0.0, 0.03, 0.04, 0.0, -0.1, -0.17], [-0.1, -0.13, -0.13, -0.12, -0.14, -0.15])
    lateness = rng.normal(0, 0.06, n)
    early += prompt - 0.3 * lateness
    late += prompt + 0.7 * lateness
    agb += rng.normal(0, 0.06, n) - np.where(low_alpha, 0.026 * (age - 4), 0)
    # SN Ia make the rest of the iron, which leaves [Fe/Fe] at 0.
    early_share, late_share, ia_share, agb_share = _SHARES[:, _IRON]
    ia = -(early_share * early + late_share * late + agb_share * agb) / ia_share
    tracers = np.column_stack([early, late, ia, agb])
    floor = np.minimum(rng.normal(-0.13, 0.015, n), tracers.min(axis=1))
    return tracers - floor[:, None]


def _draw_accreted(rng: np.random.Generator, fe_h: Floats) -> Floats:
    """A dwarf galaxy's [X/H]: SN Ia set in early, so its alpha elements fall with [Fe/H]."""
    dilution = -0.14 * (fe_h + 1.1) + rng.normal(0, 0.035, len(fe_h))
    prompt_share = _SHARES[:2].sum(axis=0)
    ratios = _ACCRETED_RATIOS + np.outer(dilution, prompt_share)
    # Its gas was poorly mixed, which no small set of patterns can describe.
    ratios += rng.normal(0, 0.055, ratios.shape)
    return ratios + (fe_h - ratios[:, _IRON])[:, None]
