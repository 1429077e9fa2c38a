"""Thresholds on a score, from validation rows."""

import torch
from torch import Tensor

KEPT_SHARE = 0.95
# Relative to a score.
MARGIN = 1e-4  # well above its error in float32
TIED = 1e-9  # as are a forest's equal votes, added up in another order


def best_f1_threshold(scores: Tensor, positive: Tensor) -> Tensor:
    """The threshold at which `scores >= threshold` has the highest F1. It lies midway between two scores."""
    scores, order = scores.sort(descending=True)
    hits = positive[order].cumsum(0).double()
    f1 = 2 * hits / (torch.arange(1, len(hits) + 1, device=hits.device) + hits[-1])
    below = torch.cat([scores[1:], scores[-1:]])
    f1[:-1].masked_fill_(scores[:-1] == below[:-1], -1)  # no threshold can separate equal scores
    best = f1.argmax()
    middle = (scores[best] + below[best]) / 2
    return torch.where(middle > below[best], middle, scores[best])  # it may round to the lower one


def acceptance_threshold(scores: Tensor, inlier: Tensor) -> Tensor:
    """The lowest score to accept: that of the best F1 or, with no other rows to learn from, of 95% of the inliers."""
    if inlier.all():
        threshold = scores.kthvalue(1 + int((1 - KEPT_SHARE) * len(scores))).values
    else:
        threshold = best_f1_threshold(scores, inlier)
    return _just_below(threshold, scores) if (scores == threshold).any() else threshold


def _just_below(score: Tensor, scores: Tensor) -> Tensor:
    """Rows with this score then stay accepted when another batch size or runtime rounds it otherwise."""
    next_lower = torch.where(scores < score - TIED * score.abs(), scores, -torch.inf).max()
    lowered = torch.maximum(score - MARGIN * score.abs(), (score + next_lower) / 2)
    return torch.where(lowered > next_lower, lowered, score)
