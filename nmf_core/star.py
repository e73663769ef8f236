"""One star of a store, by its row: its fit, its orbit and its pages on the web."""

import re
from urllib.parse import quote

import numpy as np
import pandas as pd

from nmf_core.arrays import Floats
from nmf_core.channels.measurements import is_measured
from nmf_core.columns import abundance_column
from nmf_core.errors import InputError
from nmf_core.store import Model, Store

_SIMBAD = "https://simbad.cds.unistra.fr/simbad/sim-id?Ident="
_SDSS = "https://data.sdss.org/zora/target/"
_TWO_MASS = re.compile(r"2M([0-9]{8}[+-][0-9]{7})")


def star_fit(store: Store, row: int, n_channels: Model | None = None) -> pd.DataFrame:
    """Return one star's measured and modelled abundances.

    Parameters
    ----------
    store : Store
        The stars and their models.
    row : int
        The star's row in the store.
    n_channels : int or str, optional
        The M of a stored model, or the key of a refit.

    Returns
    -------
    DataFrame
        A row for each element, with measured, sigma, generated, residual, chi2, offset and f1..fM.
        sigma has the fit's floor. f1..fM are the channels' contributions in dex. With the offset,
        which includes the model's zero points and trends, they add up to generated. An element
        that the star lacks has only its offset.
    """
    _check_row(store, row)
    patterns = store.patterns(n_channels)
    elements = list(map(str, patterns.columns))

    def own(names: list[str]) -> Floats:
        return np.array([store.column(name, n_channels)[row] for name in names], np.float64)

    (corrected,), (errors,) = store.measurements(n_channels, np.array([row])).read()
    present = is_measured(corrected, errors)
    measured = np.where(present, own(list(map(abundance_column, elements))), np.nan)
    sigma = np.where(present, errors, np.nan)
    corrections = store.summary(n_channels).corrections
    subtracted = corrections.subtracted(elements, store.stars.iloc[[row]]).ravel()
    generated = own([f"{abundance_column(x)}_model" for x in elements])
    amplitude, offset = own(["amplitude", "offset"])
    channels = list(map(str, patterns.index))
    contributions = amplitude * own(channels)[:, None] * patterns.to_numpy()
    contributions[:, ~present] = np.nan
    return pd.DataFrame(
        {
            "element": elements,
            "measured": measured,
            "sigma": sigma,
            "generated": generated,
            "residual": measured - generated,
            "chi2": ((measured - generated) / sigma) ** 2,
            "offset": offset + subtracted,
            **dict(zip(channels, contributions, strict=True)),
        }
    )


def star_orbit(store: Store, row: int, gyr: float | None = None) -> pd.DataFrame:
    """Integrate one star's orbit, by default for long enough to show its shape.

    The columns are t (Gyr from now) and x, y, z and R (kpc).
    """
    _check_row(store, row)
    star = store.stars.iloc[row].to_dict()
    if np.isnan(star["r_apo"]):
        raise InputError(f"This star has no orbit: {star['orbit_status']}.")
    return store.orbit_model.track(star, gyr)


def star_links(store: Store, row: int) -> dict[str, str]:
    """Return the star's web pages by label. SIMBAD needs a Gaia or 2MASS id, SDSS its own."""
    _check_row(store, row)
    if store.manifest.synthetic:
        return {}
    ids = store.stars.filter(["gaia_id", "apogee_id", "sdss_id"]).iloc[row].dropna()
    links = {}
    if two_mass := _TWO_MASS.fullmatch(ids.get("apogee_id", "")):
        links["SIMBAD"] = _SIMBAD + quote(f"2MASS J{two_mass[1]}", safe="")
    elif "gaia_id" in ids:
        links["SIMBAD"] = _SIMBAD + quote(f"Gaia DR3 {ids['gaia_id']}", safe="")
    if ids.get("sdss_id", "").isdecimal():
        links["SDSS"] = _SDSS + quote(ids["sdss_id"], safe="")
    return links


def _check_row(store: Store, row: int) -> None:
    if not (isinstance(row, int | np.integer) and 0 <= row < len(store)):
        raise InputError(f"There is no row {row}: the store has {len(store):,} stars.")
