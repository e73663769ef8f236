"""Samples whose anomalies, twins and processes are known."""

import numpy as np
import pandas as pd

from nmf_core.precompute import store_in_memory
from nmf_core.settings import Settings

SYMBOLS = ["O", "Mg", "Al", "Si", "Ca", "Cr", "Mn", "Fe", "Ni", "Ce"]
MG, FE, CE = (SYMBOLS.index(x) for x in ("Mg", "Fe", "Ce"))
ERRORS = np.array([0.015, 0.012, 0.02, 0.013, 0.014, 0.03, 0.015, 0.01, 0.012, 0.05])
IA_SHARE = np.array([0.1, 0, 0.15, 0.25, 0.35, 0.6, 0.75, 0.6, 0.5, 0.7])
TILT = np.array([-0.1, 0, 0.2, -0.1, -0.1, 0.1, 0.4, 0, 0.1, -0.3])


def vectors(mg_h):
    """q_cc and q_Ia, (stars, elements). Their logarithms are linear in [Mg/H]."""
    tilt = np.exp(np.outer(mg_h, TILT))
    return (1 - IA_SHARE) * tilt, IA_SHARE * tilt**2


def two_process_stars(count, seed=0, noise=1.0, missing=0.0, low=-0.7):
    """[X/H], errors that differ from star to star, and the amplitudes. Nothing else varies."""
    rng = np.random.default_rng(seed)
    mg_h = rng.uniform(low, 0.45, count)
    amplitudes = 10 ** mg_h[:, None] * np.c_[np.ones(count), rng.uniform(0.05, 1.3, count)]
    q_cc, q_ia = vectors(mg_h)
    sigma = ERRORS * rng.uniform(0.7, 1.4, (count, len(SYMBOLS)))
    values = np.log10(amplitudes[:, :1] * q_cc + amplitudes[:, 1:] * q_ia)
    values += noise * sigma * rng.normal(size=sigma.shape)
    values[rng.random(values.shape) < missing] = np.nan
    return values, sigma, amplitudes


def one_table(values, sigma, symbols=SYMBOLS, **columns):
    names = [f"{x.lower()}_h" for x in symbols]
    table = pd.DataFrame(np.c_[values, sigma], columns=names + [f"e_{name}" for name in names])
    return table.assign(**columns)


def store_of(values, sigma, symbols=SYMBOLS, settings=None, **columns):
    """A store whose rows are those of the arrays."""
    chosen = Settings(**{"cuts": "none", "channels": (2,)} | (settings or {}))
    store = store_in_memory(one_table(values, sigma, symbols, **columns), settings=chosen)
    assert len(store) == len(values)
    return store
