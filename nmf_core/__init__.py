"""Enrichment channels and orbits of Milky Way stars."""

from typing import TYPE_CHECKING

from nmf_core.lazy import lazy_attributes

if TYPE_CHECKING:
    from nmf_core.channels.model import ChannelModel
    from nmf_core.errors import InputError
    from nmf_core.grouping import group_stars
    from nmf_core.orbits import Frame, compute_orbits
    from nmf_core.processes.process_model import ProcessModel
    from nmf_core.store import Store, open_store

__all__ = [
    "ChannelModel",
    "Frame",
    "InputError",
    "ProcessModel",
    "Store",
    "compute_orbits",
    "group_stars",
    "open_store",
]

# Imported on first use, so that `decoded info` does not wait for Numba and scikit-learn.
_MODULES = {
    "ChannelModel": "channels.model",
    "Frame": "orbits",
    "InputError": "errors",
    "ProcessModel": "processes.process_model",
    "Store": "store",
    "compute_orbits": "orbits",
    "group_stars": "grouping",
    "open_store": "store",
}
__getattr__ = lazy_attributes(__name__, _MODULES)
