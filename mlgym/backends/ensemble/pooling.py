"""Pools scores of different scales by Fisher's method: each becomes the log of the share of inliers that score lower.

So one member that finds a row strange is enough to rank it low, and no member can outvote the others by its scale.
"""

import math
from itertools import pairwise
from typing import TypedDict

import torch
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_spec import DataSpec
from mlgym.core.job_config import JobConfig, dereferenced
from mlgym.core.task import UNKNOWN
from mlgym.scoring.outputs import binary_positive
from mlgym.scoring.thresholds import acceptance_threshold, best_f1_threshold

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
TAIL_INDEX = 5.0  # distances have heavy tails, so an exponential one would overrate the most unusual inliers
_TENTH = SHARES.index(0.1)
_LARGEST, _NARROWEST = 1e30, 1e-30  # probabilities of 0 and 1 give infinite scores, and equal quantiles no width


class Pooling(TypedDict):
    """What is fitted on the members' validation rows."""

    quantiles: Tensor  # members by `SHARES`
    threshold: Tensor


def pools_scores(ensemble: JobConfig, data: DataSpec) -> bool:
    is_asked = bool(dereferenced(ensemble["model"]).get("pool_scores"))
    return data.open_set or (is_asked and binary_positive(data) is not None)


def inlier_quantiles(score: Tensor, targets: Tensor, data: DataSpec) -> Tensor:
    inliers = _higher_for_inliers(score, data)[_is_inlier(targets, data)]
    return inliers.quantile(inliers.new_tensor(SHARES))


def log_share(score: Tensor, quantiles: Tensor, data: DataSpec) -> Tensor:
    """Linear between the quantiles. Below the first, a Pareto tail goes on with the slope of the lowest tenth."""
    score, quantiles = _higher_for_inliers(score, data), quantiles.to(score.device)
    steps = score.new_tensor([math.log(high / low) for low, high in pairwise(SHARES)])
    widths = (quantiles[1:] - quantiles[:-1]).clamp(min=_NARROWEST)
    within = (((quantiles[1:] - score[:, None]) / widths).clamp(0, 1) * steps).sum(1)
    spread = quantiles[_TENTH] - quantiles[0]
    beyond = (quantiles[0] - score).clamp(min=0) / torch.where(spread > _NARROWEST, spread, 1.0)
    return -within - TAIL_INDEX * (1 + beyond * math.log(SHARES[_TENTH] / SHARES[0]) / TAIL_INDEX).log()


def pooled_threshold(pooled: Tensor, targets: Tensor, data: DataSpec) -> Tensor:
    """On the ensemble's `score`."""
    inlier = _is_inlier(targets, data)
    return acceptance_threshold(pooled, inlier) if data.open_set else best_f1_threshold(-pooled, ~inlier)


def decisions(pooled: Tensor, threshold: Tensor, data: DataSpec) -> Predictions:
    """With two classes, `score` is higher for the positive one, and the threshold gives the label too."""
    score = pooled if data.open_set else -pooled
    is_high = score >= threshold.to(score.device)
    outputs = {"score": score, "reject": ~is_high if data.open_set else is_high}
    return outputs if data.positive is None else outputs | {"label": is_high}


def _is_inlier(targets: Tensor, data: DataSpec) -> Tensor:
    """Outside an open set, the positive class is the one to detect."""
    if data.positive is None:
        return targets != UNKNOWN
    return targets == data.positive if data.open_set else targets != data.positive


def _higher_for_inliers(score: Tensor, data: DataSpec) -> Tensor:
    score = score.double().clamp(-_LARGEST, _LARGEST)
    return score if data.open_set else -score
