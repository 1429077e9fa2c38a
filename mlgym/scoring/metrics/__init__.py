"""The built-in metrics, each computed over a whole split for a whole stack at once."""

from mlgym.scoring.metrics import calibration, classes, classic, ranking, regression
from mlgym.scoring.metrics.base import Metric

__all__ = ["Metric", "calibration", "classes", "classic", "ranking", "regression"]
