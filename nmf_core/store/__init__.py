"""The folder of Parquet files that precompute writes and everything else reads."""

from nmf_core.store.manifest import ModelSummary
from nmf_core.store.models import Inputs, Model
from nmf_core.store.reader import Store, open_store

__all__ = ["Inputs", "Model", "ModelSummary", "Store", "open_store"]
