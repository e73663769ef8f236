"""Stores of stars whose channels are known."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from nmf_core import open_store, trust
from nmf_core.channels.naming import match_channels
from nmf_core.precompute import precompute
from nmf_core.settings import Settings
from nmf_core.store import Store

ELEMENTS = ("O", "Mg", "Al", "Si", "S", "K", "Ca", "Ti", "Cr", "Mn", "Fe", "Co", "Ni", "Ce")
COLUMNS = [f"{element.lower()}_h" for element in ELEMENTS]
QUIET_MARKER = (0, 0.02)
"""Free of noise but not trusted more than the rest, so that the shift adds no noise of its own."""


@dataclass(frozen=True)
class Planted:
    table: pd.DataFrame
    patterns: np.ndarray
    fractions: np.ndarray
    astrometry: pd.DataFrame | None = None


@dataclass(frozen=True)
class Built:
    store: Store
    catalog: Path
    truth: Planted

    def order(self, model=None):
        """The planted channel that each fitted one stands for."""
        return match_channels(self.store.patterns(model).to_numpy(), self.truth.patterns)


def plant(n_stars, n_channels=3, *, seed=0, concentration=1.0, marker=(0.001, 0.001)):
    """Two elements belong to each pattern alone, so that hiding one does not hide its channel.

    The last element is in no pattern, so it marks each star's offset. `marker` holds its true and
    its quoted error.
    """
    patterns = np.random.default_rng(n_channels).uniform(0.1, 1, (n_channels, len(ELEMENTS)))
    patterns[:, : 2 * n_channels] = np.tile(np.eye(n_channels), 2)
    patterns[:, -1] = 0
    patterns /= patterns.sum(axis=1, keepdims=True)
    rng = np.random.default_rng(seed)
    fractions = rng.dirichlet(np.full(n_channels, concentration), n_stars)
    exact = rng.uniform(3, 5, (n_stars, 1)) * fractions @ patterns
    exact += rng.uniform(-1, -0.3, (n_stars, 1))
    sigma = rng.uniform(0.01, 0.03, exact.shape)
    sigma[:, -1] = marker[0]
    measured = exact + sigma * rng.normal(size=exact.shape)
    sigma[:, -1] = marker[1]
    table = pd.DataFrame(np.hstack([measured, sigma]), None, COLUMNS + [f"e_{c}" for c in COLUMNS])
    table["star_id"] = [f"star {row}" for row in range(n_stars)]
    table["teff"] = rng.uniform(4000, 5200, n_stars)
    table["logg"] = rng.uniform(1, 3.4, n_stars)
    table["snr"] = 10 ** rng.uniform(1.8, 2.8, n_stars)
    return Planted(table, patterns, fractions)


def with_astrometry(truth):
    """Nearby disc stars, each measured with its stated errors."""
    rng, n_stars = np.random.default_rng(1), len(truth.table)
    distance = rng.uniform(0.5, 2, n_stars)
    exact = pd.DataFrame(
        {
            "ra": rng.uniform(0, 360, n_stars),
            "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, n_stars))),
            "distance": distance,
            "pmra": rng.choice([-1, 1], n_stars) * rng.uniform(3, 9, n_stars) / distance,
            "pmdec": rng.choice([-1, 1], n_stars) * rng.uniform(3, 9, n_stars) / distance,
            "v_rad": rng.normal(0, 30, n_stars),
        }
    )
    errors = {"distance": 0.06 * distance, "pmra": 0.2, "pmdec": 0.1, "v_rad": 1.5}
    table = truth.table.join(exact)
    for name, error in errors.items():
        table[name] += error * rng.normal(size=n_stars)
        table[f"e_{name}"] = error
    table = table.rename(columns={"distance": "dist_kpc", "e_distance": "e_dist_kpc"})
    return replace(truth, table=table, astrometry=exact)


def build(folder, truth, *channels, **settings):
    catalog = folder / "planted.parquet"
    truth.table.to_parquet(catalog)
    channels = channels or (len(truth.patterns),)
    chosen = Settings(cuts="none", channels=channels, error_floor=0, **settings)
    precompute(catalog, folder / "store", settings=chosen, overwrite=True)
    return Built(open_store(folder / "store"), catalog, truth)


def refitted(store, **recipe):
    """The store with one more model, "R"."""
    usual = trust.Recipe.of(store, 3)
    return store.with_refit("R", trust.refit(store, usual.changed(**recipe)))
