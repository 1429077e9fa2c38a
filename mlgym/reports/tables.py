"""Results as lists of plain dicts. NaN and infinities stay floats here; `strict` makes any of it strict JSON."""

from mlgym.reports.scores import Row, by_config, by_epoch, by_job, strict
from mlgym.reports.summary import summary

__all__ = ["Row", "by_config", "by_epoch", "by_job", "strict", "summary"]
