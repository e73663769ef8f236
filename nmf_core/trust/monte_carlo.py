"""Errors of the fractions of a store's stars."""

import numpy as np
import pandas as pd

from nmf_core.channels.uncertainty import total_errors
from nmf_core.progress import Progress, Pulse, silent
from nmf_core.store import Model, Store
from nmf_core.trust.sample import Rows, row_numbers


def fraction_errors(
    store: Store, model: Model | None = None, rows: Rows = None, *, progress: Progress = silent
) -> pd.DataFrame:
    """Estimate the error of each fraction of some stars, with the patterns held fixed.

    The error is the standard deviation over 128 draws of the star's abundances, each shifted and
    fitted anew. For a star that lacks elements, what their absence costs is added in quadrature.
    A star's errors do not depend on which other rows are asked for.

    Parameters
    ----------
    store : Store
    model : int or str, optional
        The M of a stored model, or the key of a refit.
    rows : array of int or bool, optional
        Row numbers, or a mask over the store. By default, all stars.
    progress : callable, optional
        Called as the work advances. An exception from it cancels the work.

    Returns
    -------
    DataFrame
        Columns e_f1..e_fM, indexed by row in the order given. NaN where the fraction is.
    """
    numbers, channels = row_numbers(store, rows), store.channels(model)
    fractions = np.column_stack([store.column(name, model)[numbers] for name in channels])
    pulse = Pulse(progress)
    pulse.start("Redrawing abundances", int(np.isfinite(fractions[:, 0]).sum()))
    errors = total_errors(
        store.measurements(model).take(numbers),
        fractions,
        store.gaps(model, numbers, pulse) if store.has_gaps(model) else None,
        np.array(store.patterns(model), order="C"),
        store.summary(model).global_offset,
        store.options(model).error_floor,
        numbers,
        pulse,
    )
    return pd.DataFrame(errors, pd.Index(numbers, name="row"), [f"e_{name}" for name in channels])
