"""Thresholds on a score, from validation rows."""

import torch
from torch import Tensor

KEPT_SHARE = 0.95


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
        return scores.kthvalue(1 + int((1 - KEPT_SHARE) * len(scores))).values
    return best_f1_threshold(scores, inlier)
