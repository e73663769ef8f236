"""Defaults and limits that the library, the command line and the dashboard share."""

DEFAULT_CHANNEL_COUNTS = (2, 3, 4, 5, 6, 7, 8)
PAPERS_CHANNEL_COUNT = 4
SPARE_ELEMENTS = 2
"""A fit needs this many more elements than channels: the shift uses up one."""
DEFAULT_CHI2_MAX = 5.0
DEFAULT_GROUPS = 1500
MIN_GROUPS = 2
MAX_GROUPS = 5000
MIN_GROUP_SIZE = 10
"""The fewest stars from which a group's median is computed."""
MIN_STARS_FOR_ANOMALIES = 50
MIN_STARS_FOR_PROCESSES = 10
