"""Columns that a store learns from its own stars on first use: anomalies and the two processes.

Nothing here is written to disk, so a store of any release has them.
"""

from collections.abc import Callable
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nmf_core.arrays import Floats
from nmf_core.channels.measurements import is_measured
from nmf_core.columns import AMPLITUDES, abundance_column, anomaly_column, error_column
from nmf_core.errors import InputError
from nmf_core.limits import MIN_STARS_FOR_ANOMALIES, MIN_STARS_FOR_PROCESSES
from nmf_core.store.models import FittedModel

if TYPE_CHECKING:
    from nmf_core.anomalies.regression import AnomalyFinder
    from nmf_core.processes.process_model import ProcessModel

Result = TypeVar("Result")

_MAX_PROCESS_STARS = 100_000
"""The process vectors of a larger store are learned on a random sample of this size."""


class OnDemandColumns:
    """Computes a store's anomalies and process amplitudes once, even if several threads ask.

    Parameters
    ----------
    model : FittedModel
        A stored model. Only its elements, corrections and error floor are used, not its channels.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model, self.elements = model, model.elements
        self._results: dict[str, Any] = {}
        self._locks = {"anomalies": RLock(), "processes": RLock()}
        size, getters = len(model.columns), dict[str, Callable[[], Floats]]()
        if size >= MIN_STARS_FOR_ANOMALIES:
            getters["anomaly"] = self.largest_anomaly
            getters |= {anomaly_column(x): partial(self.anomaly, x) for x in self.elements}
        if size >= MIN_STARS_FOR_PROCESSES and {"Mg", "Fe"} <= set(self.elements):
            getters |= {name: partial(self.amplitude, name) for name in AMPLITUDES}
            for x in self.elements:
                getters[f"{abundance_column(x)}_process_resid"] = partial(self._residual, x)
        # A column that was carried from a catalogue keeps its name.
        self._getters = {n: get for n, get in getters.items() if n not in model.columns.stars}
        self.names = self._getters.keys()

    def column(self, name: str) -> Floats:
        """Return one of `names`, with NaN where a star has no value."""
        return self._getters[name]()

    def anomaly_finder(self) -> "AnomalyFinder":
        """Return the regression of each element on the others."""
        from nmf_core.anomalies.regression import AnomalyFinder

        return self._once("anomalies", "finder", lambda: AnomalyFinder(self._model.measurements()))

    def anomalies(self) -> Floats:
        """Return every anomaly in sigma, (elements, stars)."""
        return self._once("anomalies", "sigmas", lambda: self.anomaly_finder().sigmas())

    def anomaly(self, element: str) -> Floats:
        """Return one element's anomalies in sigma."""
        return np.asarray(self.anomalies()[self.elements.index(element)])

    def largest_anomaly(self) -> Floats:
        """Return each star's anomaly of the largest size, with its sign."""

        def compute() -> Floats:
            high, low = np.fmax.reduce(self.anomalies()), np.fmin.reduce(self.anomalies())
            return np.asarray(np.where(high >= -low, high, low))

        return self._once("anomalies", "largest", compute)

    def process_model(self) -> "ProcessModel":
        """Return the two-process model of these stars. Raise an InputError if there is none."""
        from nmf_core.processes.process_model import ProcessModel

        def fit() -> ProcessModel:
            stars = self._model.measurements()
            if len(stars) > _MAX_PROCESS_STARS:
                rows = np.random.default_rng(0).choice(len(stars), _MAX_PROCESS_STARS, False)
                stars = stars.take(np.sort(rows))
            floor = self._model.recipe.error_floor
            return ProcessModel(elements=self.elements, error_floor=floor).learn(stars)

        return self._once("processes", "model", fit)

    def amplitude(self, name: str) -> Floats:
        """Return A_cc or A_Ia. They are NaN throughout if too few stars have both Mg and Fe."""

        def compute() -> Floats:
            stars = self._model.measurements()
            amplitudes = np.full((2, len(stars)), np.nan, np.float32)
            try:
                model = self.process_model()
            except InputError:
                return amplitudes
            amplitudes[:] = np.asarray(model.transform(stars)).T
            return amplitudes

        return np.asarray(self._once("processes", "amplitudes", compute)[AMPLITUDES.index(name)])

    def _residual(self, element: str) -> Floats:
        a_cc, a_ia = map(self.amplitude, AMPLITUDES)
        if np.isnan(a_cc).all() or element not in self.process_model().elements_:
            return np.full(len(a_cc), np.nan, np.float32)
        modelled = self.process_model().abundance(element, a_cc, a_ia, self._corrected("Mg"))
        return (self._corrected(element) - modelled).astype(np.float32)

    def _corrected(self, element: str) -> Floats:
        """Return an element's [X/H] with the store's zero points and trends removed."""
        columns, corrections = self._model.columns, self._model.summary.corrections
        values, errors = (columns.column(n(element)) for n in (abundance_column, error_column))
        corrected = values - corrections.subtracted([element], columns.stars)[..., 0]
        return np.where(is_measured(values, errors), corrected, np.nan)

    def _once(self, topic: str, key: str, compute: Callable[[], Result]) -> Result:
        with self._locks[topic]:
            if key not in self._results:
                self._results[key] = compute()
        result: Result = self._results[key]
        return result
