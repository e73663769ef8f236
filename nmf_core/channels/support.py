"""The verdict on a model's number of channels, and the caveats that go with a model.

This is apart from `validation`, which reaches the verdict, so that opening a store loads no solver.
"""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel

Verdict = Literal["supported", "too many channels", "too few channels", "too few stars"]

_SEPARATOR = "; "
"""Ends the clause about M in a model's `doubt`, so that clause must not contain it."""


class Support(BaseModel, frozen=True):
    """Whether the training stars support a model's number of channels.

    Attributes
    ----------
    verdict : str
        "supported", "too many channels", "too few channels", or "too few stars" to tell.
    test_stars : int
        How many stars had their abundances predicted.
    best : int or None
        The M of lowest held-out error.
    supported : tuple of int
        The values of M that pass the same test, of those that this model was compared with.
    held_out, best_held_out : float or None
        The mean of min(z^2, 25) for this M, and for `best`.
    """

    verdict: Verdict
    test_stars: int
    best: int | None = None
    supported: tuple[int, ...] = ()
    held_out: float | None = None
    best_held_out: float | None = None

    def doubt(self, n_channels: int) -> str | None:
        """Say in one clause why `n_channels` is not supported, or return None if it is."""
        if self.verdict == "supported":
            return None
        if self.held_out is None or self.best_held_out is None:
            return f"there are too few stars to test whether they support M = {n_channels}"
        too_many = self.verdict == "too many channels"
        *others, last = map(str, self.supported or [self.best])
        supported = f"{', '.join(others)} or {last}" if others else last
        return (
            f"the stars support M = {supported} but not M = {n_channels} (held-out error "
            f"{self.held_out:.2f}, against {self.best_held_out:.2f} at M = {self.best}), "
            "so some channels " + ("may describe noise" if too_many else "are blends of several")
        )


def label_caveats(n_channels: int, doubt: str | None, support: Support | None) -> dict[str, str]:
    """Sort a model's `doubt` into its kinds, and add that M was never tested where that is so.

    Returns
    -------
    dict
        A clause for each of "not supported", "not tested" and "not determined" that applies.
    """
    caveats = {}
    if support is None:
        caveats["not tested"] = (
            f"this store was built without checking that the stars support M = {n_channels}; "
            "run decoded precompute again, or see Choosing M"
        )
    elif about_m := support.doubt(n_channels):
        caveats["not tested" if support.verdict == "too few stars" else "not supported"] = about_m
        doubt = (doubt or "").partition(_SEPARATOR)[2]
    if doubt:
        caveats["not determined"] = doubt
    return caveats


def join_doubts(n_channels: int, support: Support, solver_doubt: str | None) -> str | None:
    """Return a model's `doubt`: what speaks against its M, and then what the solver found."""
    return _SEPARATOR.join(filter(None, [support.doubt(n_channels), solver_doubt])) or None


def caveat_sentences(caveats: Mapping[str, str], loud: bool = False) -> list[str]:
    """Write each of `label_caveats` as a sentence, with its label in capitals if `loud`."""
    return [
        f"These channels are {label.upper() if loud else label}: {clause}."
        for label, clause in caveats.items()
    ]
