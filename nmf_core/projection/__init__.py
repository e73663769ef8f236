"""Stars from another catalogue, on the channels of a store."""

from nmf_core.projection.stars import FIT_STATUS, Projected, project_catalog

__all__ = ["FIT_STATUS", "Projected", "project_catalog"]
