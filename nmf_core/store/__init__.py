"""The folder of Parquet files that precompute writes and everything else reads."""

from nmf_core.store.reader import Store, open_store

__all__ = ["Store", "open_store"]
