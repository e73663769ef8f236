"""Draw the manual's pictures from the synthetic demo: python docs/make_pictures.py data/demo"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure

from nmf_core import Store, open_store, trust

IMAGES = Path(__file__).with_name("images")
M = 4
COLOURS = ["#D55E00", "#E6AB02", "#0072B2", "#009E73"]


def draw_patterns(store: Store) -> Figure:
    """Draw each channel's pattern as a row of bars."""
    figure = Figure(figsize=(7, 3.8))
    patterns = store.patterns(M)
    rows = figure.subplots(M, sharex=True, sharey=True)
    for axes, key, name, colour in zip(rows, patterns.index, store.names(M), COLOURS, strict=True):
        axes.bar(patterns.columns, patterns.loc[key], color=colour)
        axes.text(1.01, 0.5, f"{key}\n{name}", transform=axes.transAxes, va="center")
    figure.supylabel("Share of the pattern", fontsize="medium")
    return figure


def draw_one_star(store: Store) -> Figure:
    """Draw a well-fitted star as its offset plus the contribution of each channel."""
    fractions = store.fractions(M)
    well_fitted = np.flatnonzero(store.passing(M, chi2_max=1) & (store.column("snr") > 200))
    typical = np.abs(fractions[well_fitted] - fractions[well_fitted].mean(axis=0)).sum(axis=1)
    row = well_fitted[typical.argmin()]
    offset, amplitude = (store.column(name, M)[row] for name in ("offset", "amplitude"))
    measured, errors = (
        [store.column(f"{prefix}{element.lower()}_h")[row] for element in store.elements]
        for prefix in ("", "e_")
    )

    figure = Figure(figsize=(7, 3.8))
    axes = figure.subplots()
    parts = amplitude * fractions[row, :, None] * store.patterns(M).to_numpy()
    bottoms = offset + parts.cumsum(axis=0) - parts
    for i, name in enumerate(store.names(M)):
        label = f"{name}: f{i + 1} = {fractions[row, i]:.2f}"
        axes.bar(store.elements, parts[i], bottom=bottoms[i], color=COLOURS[i], label=label)
    axes.errorbar(store.elements, measured, errors, fmt="ko", markersize=4, label="Measured")
    axes.axhline(offset, color="0.3", linestyle="--", label="Offset (the lowest abundance)")
    axes.set_ylabel("[X/H] (dex)")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def draw_choosing_m(store: Store) -> Figure:
    """Draw the held-out error of each number of channels."""
    table = trust.choose_channels(store).table
    figure = Figure(figsize=(5.5, 3))
    axes = figure.subplots()
    axes.plot(table["n_channels"], table["held_out"], color="0.7")
    for supported, label, fill in ((True, "Supported", "k"), (False, "Not supported", "w")):
        points = table[table["supported"] == supported]
        axes.plot(points["n_channels"], points["held_out"], "ko", mfc=fill, label=label)
    axes.set(xlabel="Number of channels, M", ylabel="Error in predicting\nhidden abundances")
    axes.legend(frameon=False)
    return figure


def main(path: str) -> None:
    """Write every picture into docs/images."""
    store = open_store(path)
    if not store.manifest.synthetic:
        sys.exit(f"{path} is not synthetic, but the pictures are labelled so.")
    rcParams.update(
        {
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )
    pictures = {"patterns": draw_patterns, "one-star": draw_one_star, "choosing-m": draw_choosing_m}
    for name, draw in pictures.items():
        figure = draw(store)
        figure.suptitle("Synthetic data", x=0.99, ha="right", color="#a33", fontsize="medium")
        figure.savefig(IMAGES / f"{name}.png", dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
