"""Single stars that show what a good fit looks like."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nmf_core.analysis.bins import Bins
from nmf_core.analysis.inputs import Table, aligned, by_element, known
from nmf_core.analysis.tables import stacked
from nmf_core.errors import InputError


def example_stars(
    fe_h: ArrayLike, chi2_red: ArrayLike, *, count: int = 8, chi2_max: float = 2.0, seed: int = 0
) -> pd.DataFrame:
    """A random well-fitted star from each of `count` equal ranges of [Fe/H] that has one.

    Columns row (the star's place in the arrays given), fe_h, chi2_red; metal-poor first.
    """
    metallicity, chi2 = aligned(fe_h, chi2_red)
    rows = np.flatnonzero(known(metallicity) & (chi2 < chi2_max))
    if not len(rows):
        raise InputError(f"No star has [Fe/H] and a reduced χ² below {chi2_max:g}.")
    index = Bins(count).over(metallicity[rows], count).index(metallicity[rows])
    rng = np.random.default_rng(seed)
    ranges = (rows[index == place] for place in range(count))
    chosen = [rng.choice(members) for members in ranges if len(members)]
    return pd.DataFrame({"row": chosen, "fe_h": metallicity[chosen], "chi2_red": chi2[chosen]})


def star_abundances(
    rows: ArrayLike, measured: Table, generated: Table, sigma: Table
) -> pd.DataFrame:
    """Columns element, row, measured, generated, sigma, for the stars at `rows`."""
    places = np.asarray(rows, np.int64)
    tables = {}
    for element, columns in by_element(measured, generated, sigma).items():
        values, model, errors = aligned(*(np.asanyarray(column)[places] for column in columns))
        tables[element] = pd.DataFrame(
            {"row": places, "measured": values, "generated": model, "sigma": errors}
        )
    return stacked(tables, "element")
