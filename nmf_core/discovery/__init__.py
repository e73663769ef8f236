"""Finding a store's unusual stars and twins, and setting its channels beside other models."""

from nmf_core.discovery.rival_models import ModelContest, compare_with_processes
from nmf_core.discovery.twins import Twins, find_twins, match_rates
from nmf_core.discovery.unusual import anomaly_trends, star_anomalies, unusual_stars

__all__ = [
    "ModelContest",
    "Twins",
    "anomaly_trends",
    "compare_with_processes",
    "find_twins",
    "match_rates",
    "star_anomalies",
    "unusual_stars",
]
