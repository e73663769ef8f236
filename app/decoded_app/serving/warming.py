"""Imports and compilation that no visitor should wait for."""

from contextlib import suppress
from importlib import import_module

import numpy as np

from decoded_app.dataset import Dataset
from decoded_app.figures.choices import Choices
from decoded_app.figures.pages import FIGURES
from decoded_app.figures.stars import Stars
from decoded_app.serving.health import render
from nmf_core import ChannelModel
from nmf_core.errors import InputError
from nmf_core.grouping import group_stars

_STARS = 4000
# Between them, these run every kernel of the figures.
_FIGURES = (
    "generated_abundances", "fraction_maps", "chi2_by_circularity", "transition", "radial_modes",
    "fraction_errors", "star",
)  # fmt: skip


def warm_up(dataset: Dataset) -> None:
    store, values = dataset.store, np.linspace(0, 1, 64, dtype=np.float32)
    values.flags.writeable = False
    group_stars(np.column_stack([values, values]), 2).medians(values, values >= 0)
    mixtures = np.random.default_rng(0).random((200, 2)) @ np.eye(2, 6)
    ChannelModel(1).fit(mixtures, sigma=np.full_like(mixtures, 0.1))

    rows = np.arange(0, len(store), max(1, len(store) // _STARS))
    stars = Stars(dataset, Choices.of(store), rows, allow_draft=True)
    for figure in map(FIGURES.__getitem__, _FIGURES):
        with suppress(InputError):  # then no visitor can have it either
            figure.draw(stars, **figure.values({"star": 0}))
    import_module("decoded_app.charts.paper")
    import_module("nmf_core.projection")
    if dataset.has_quick_bands(store.default_channels):
        dataset.bands(store.default_channels)
    render(dataset)
