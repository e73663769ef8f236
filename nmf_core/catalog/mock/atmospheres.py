"""True temperatures and gravities, and the brightness that follows from them."""

import numpy as np

from nmf_core.catalog.mock.footprint import reddening, sight_line
from nmf_core.catalog.mock.table import Columns

# Colour against H of a K giant, and extinction per unit E(B-V).
_BANDS = {"g_mag": (2.1, 2.5), "j_mag": (0.52, 0.72), "h_mag": (0.0, 0.46), "k_mag": (-0.1, 0.31)}


def draw_atmospheres(rng: np.random.Generator, stars: Columns) -> Columns:
    """`teff` and `logg` of red giants, with a clump, and of a few nearby dwarfs and subgiants."""
    distance, _ = sight_line(stars)
    n = len(distance)
    # Only luminous stars are seen far away.
    branch = rng.normal(2.95 - 0.42 * np.log1p(distance), 0.33)
    in_clump = rng.random(n) < 0.45 * np.exp(-((distance / 8) ** 2))
    logg = np.where(in_clump, rng.normal(2.42, 0.06, n), branch)
    teff = 4740 + 430 * (logg - 2.4) - 380 * stars["fe_h"] + 70 * in_clump + rng.normal(0, 55, n)
    dwarf = rng.random(n) < 0.3 * np.exp(-distance / 0.6)
    return {
        "teff": np.where(dwarf, rng.uniform(4600, 6200, n), teff),
        "logg": np.where(dwarf, rng.uniform(3.6, 4.6, n), logg),
    }


def photometry(stars: Columns) -> Columns:
    """`ebv` and the apparent magnitudes."""
    distance, _ = sight_line(stars)
    ebv = reddening(stars)
    absolute = -1.5 + 2.4 * (stars["logg"] - 2.42)
    unreddened = absolute + 5 * np.log10(distance) + 10
    bands = {band: unreddened + colour + dust * ebv for band, (colour, dust) in _BANDS.items()}
    return bands | {"ebv": ebv}
