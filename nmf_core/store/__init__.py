"""The folder of Parquet files that precompute writes and everything else reads."""

from nmf_core.store.manifest import Manifest, ModelSummary
from nmf_core.store.models import FittedModel, Model
from nmf_core.store.reader import Store, open_store

__all__ = ["FittedModel", "Manifest", "Model", "ModelSummary", "Store", "open_store"]
