"""Groups of stars with similar fractions."""

from nmf_core.grouping.groups import NO_GROUP, Groups, group_stars

__all__ = ["NO_GROUP", "Groups", "group_stars"]
