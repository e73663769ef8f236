"""Which measurements count."""

from nmf_core.arrays import Floats, Mask

LOWEST_ABUNDANCE = -5.0
HIGHEST_ABUNDANCE = 2.0
ERROR_FLOOR = 0.005


def is_measured(abundance: Floats, sigma: Floats) -> Mask:
    """True where [X/H] is physical and its error finite and positive. Sentinels fail by range."""
    return (
        (abundance > LOWEST_ABUNDANCE)
        & (abundance < HIGHEST_ABUNDANCE)
        & (sigma > 0)
        & (sigma < float("inf"))
    )
