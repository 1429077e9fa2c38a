"""The softmax baselines: a perceptron, a deep ensemble and MIMO."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import mlgym
from mlgym_openset.layers import ParallelLinear, perceptron
from mlgym_openset.roles import inlier_class, known_classes, positive_class
from mlgym_openset.thresholds import Batches, collect

RankBy = Literal["log_probability", "uncertainty"]


def one_hot(batch: mlgym.Batch) -> Tensor:
    """`[rows, classes]`, all false for a row of no known class."""
    return batch.y[:, None] == torch.arange(batch.data.n_classes, device=batch.y.device)


def cross_entropy(logits: Tensor, batch: mlgym.Batch) -> Tensor:
    """From `[…, rows, classes]` to `[…, rows]`. Zero for a row of no known class."""
    return -torch.where(one_hot(batch), logits.log_softmax(-1), 0.0).sum(-1)


def largest_log_probability(logits: Tensor) -> Tensor:
    """Exact also where `log_softmax` rounds to zero, at which all confident rows would tie."""
    ordered = logits.sort(1, descending=True).values
    return -(ordered[:, 1:] - ordered[:, :1]).exp().sum(1).log1p()


class Rejecting(nn.Module):
    """A model that rejects rows whose `score` is below a threshold, fitted on the validation rows after training."""

    threshold: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("threshold", torch.tensor(-math.inf))

    def decide(self, score: Tensor) -> mlgym.Predictions:
        return {"score": score, "reject": score < self.threshold}

    def finalize(self, train: Batches, val: Batches) -> None:
        score, y = collect(self, val, "score")
        self.threshold.copy_(mlgym.acceptance_threshold(score, y != mlgym.UNKNOWN))


class _SoftmaxClassifier(Rejecting):
    """With a positive class, the class that is not the inliers' is the rejection, and no threshold is needed."""

    def __init__(self, data: mlgym.DataSpec, rank_by: RankBy) -> None:
        super().__init__()
        if data.positive is None:
            known_classes(data)
        self.rank_by, self.inlier = rank_by, None if data.positive is None else inlier_class(data)

    def outputs(self, logits: Tensor) -> mlgym.Predictions:
        if self.training:
            return {"logits": logits}
        logits = logits.to(self.threshold.dtype)  # scores in bfloat16 would tie
        predictions = {"logits": logits, "uncertainty": -(logits.softmax(1) * logits.log_softmax(1)).sum(1)}
        if self.inlier is not None:
            return predictions | {"reject": logits.argmax(1) != self.inlier}
        score = -predictions["uncertainty"] if self.rank_by == "uncertainty" else largest_log_probability(logits)
        return predictions | self.decide(score)

    def averaged(self, member_logits: Tensor) -> mlgym.Predictions:
        """From `[members, rows, classes]`: the mean of the members' probabilities."""
        predictions = {"member_logits": member_logits.transpose(0, 1)}
        if self.training:
            return predictions
        log_p = member_logits.to(self.threshold.dtype).log_softmax(-1)
        return predictions | self.outputs(log_p.logsumexp(0) - math.log(len(log_p)))

    def finalize(self, train: Batches, val: Batches) -> None:
        if self.inlier is None:
            super().finalize(train, val)


@mlgym.register("model", "softmax")
class SoftMax(_SoftmaxClassifier):
    """A sigmoid perceptron that rejects by its largest probability or, with `rank_by: uncertainty`, by its entropy."""

    def __init__(
        self, data: mlgym.DataSpec, hidden: Sequence[PositiveInt] = (256, 128), rank_by: RankBy = "log_probability"
    ) -> None:
        super().__init__(data, rank_by)
        self.layers = perceptron([data.n_features, *hidden, data.n_classes])

    def forward(self, x: Tensor) -> mlgym.Predictions:
        return self.outputs(self.layers(x.flatten(1)))


@mlgym.register("model", "ovr_mlp")
class OneVersusRest(nn.Module):
    """A sigmoid perceptron with one output, for the positive class against the rest."""

    def __init__(self, data: mlgym.DataSpec, hidden: Sequence[PositiveInt] = (256, 128)) -> None:
        super().__init__()
        self.inliers_are_positive = inlier_class(data) == positive_class(data)
        self.layers = perceptron([data.n_features, *hidden, 1])

    def forward(self, x: Tensor) -> mlgym.Predictions:
        logit = self.layers(x.flatten(1))[:, 0]
        return {"logits": logit, "reject": (logit > 0) ^ self.inliers_are_positive}


@mlgym.register("model", "deep_ensemble", default_loss="ensemble")
class DeepEnsemble(_SoftmaxClassifier):
    """The mean probabilities of `members` perceptrons with their own initial weights. It rejects as `softmax` does."""

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        members: PositiveInt = 5,
        rank_by: RankBy = "log_probability",
    ) -> None:
        super().__init__(data, rank_by)
        self.layers = perceptron([data.n_features, *hidden, data.n_classes], partial(ParallelLinear, members))

    def forward(self, x: Tensor) -> mlgym.Predictions:
        return self.averaged(self.layers(x.flatten(1)))


@mlgym.register("model", "mimo", default_loss="ensemble")
class MIMO(_SoftmaxClassifier):
    """An ensemble within one perceptron, with an input and an output for each member. It rejects as `softmax` does."""

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        members: PositiveInt = 5,
        rank_by: RankBy = "log_probability",
    ) -> None:
        super().__init__(data, rank_by)
        self.members = members
        self.layers = perceptron([members * data.n_features, *hidden, members * data.n_classes])

    def forward(self, x: Tensor) -> mlgym.Predictions:
        # In training each member gets another row. Batches are shuffled, so a neighbour is an independent draw.
        shifts = range(self.members) if self.training else [0] * self.members
        heads = self.layers(torch.cat([x.flatten(1).roll(shift, 0) for shift in shifts], 1)).chunk(self.members, 1)
        return self.averaged(torch.stack([head.roll(-shift, 0) for head, shift in zip(heads, shifts, strict=True)]))


@mlgym.register("loss", "ensemble")
def ensemble(predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
    """The sum of the members' own cross-entropies."""
    return cross_entropy(predictions["member_logits"].transpose(0, 1), batch).sum(0)
