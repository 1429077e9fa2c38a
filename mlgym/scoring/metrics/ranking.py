"""Metrics of the order that a model puts the rows in. None depends on how tied rows happen to be ordered."""

import math
from abc import abstractmethod
from typing import Annotated

import torch
from annotated_types import Ge, MinLen
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_record import Label
from mlgym.core.data_spec import DataSpec
from mlgym.core.registry import register
from mlgym.core.task import CLASSIFICATION, MULTILABEL, UNKNOWN
from mlgym.data.labels import class_position
from mlgym.scoring.metrics.base import Metric, nan_where

Count = Annotated[int, Ge(1)]


def _ascending(scores: Tensor, hits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the rows in rising order of score: which are hits, and how many rows and hits score strictly lower."""
    if scores.device.type == "cpu":  # numpy sorts several times faster
        order = torch.from_numpy(scores.contiguous().numpy().argsort())
        scores = scores.gather(-1, order)
    else:
        scores, order = scores.sort()
    hits = hits.gather(-1, order)
    hits_below = hits.cumsum(-1) - hits.long()
    below = torch.arange(scores.shape[-1], device=scores.device).expand_as(order)
    rises = scores != scores.roll(1, -1)
    below = (below * rises).cummax(-1).values
    return hits, below, hits_below.gather(-1, below)


class CurveArea(Metric):
    tasks = (CLASSIFICATION, MULTILABEL)

    @abstractmethod
    def area(self, hits: Tensor, below: Tensor, hits_below: Tensor) -> Tensor:
        """From what `_ascending` gives."""

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        if self.positive is not None:
            return self._by_score(predictions, targets == self.positive)
        if self.is_multilabel:
            return self._by_class(predictions, targets)
        known = targets != UNKNOWN
        closed = known.all(1)
        if not self.data.open_set or ("probabilities" in predictions and closed.all()):
            return self._by_class(predictions, targets)
        values = self._by_score(predictions, known).masked_fill(closed, math.nan)
        if "probabilities" in predictions and closed.any():
            values = torch.where(closed, self._by_class(predictions, targets), values)
        return values

    def _by_score(self, predictions: Predictions, hits: Tensor) -> Tensor:
        scores = self.read(predictions, "score", hits.shape)
        return nan_where(self.area(*_ascending(scores, hits)), scores.isnan())

    def _by_class(self, predictions: Predictions, targets: Tensor) -> Tensor:
        # A class at a time bounds the memory, and keeps the work in the processor's cache.
        probabilities = self.probabilities(predictions, targets)
        areas = []
        for index, column in enumerate(probabilities.unbind(-1)):
            hits = targets[..., index] > 0 if self.is_multilabel else targets == index
            areas.append(self.area(*_ascending(column, hits)))
        return nan_where(torch.stack(areas).nanmean(0), probabilities.sum(-1).isnan())


@register("metric", "auroc")
class AUROC(CurveArea):
    """The area under the ROC curve. With more than two classes, the macro average of each against the rest."""

    def area(self, hits: Tensor, below: Tensor, hits_below: Tensor) -> Tensor:
        positives = hits.sum(-1)
        pairs = positives * (hits.shape[-1] - positives)
        # Pairs in the right order less those in the wrong one. Pairs of two hits are in both sums, and cancel.
        lead = (below * hits).sum(-1) - hits_below.sum(-1)
        return (pairs + lead).double() / (2 * pairs)


@register("metric", "aupr")
class AUPR(CurveArea):
    """Average precision. With more than two classes, the macro average of each against the rest."""

    def area(self, hits: Tensor, below: Tensor, hits_below: Tensor) -> Tensor:
        positives = hits.sum(-1, keepdim=True)
        precision = ((positives - hits_below) * hits).double() / (hits.shape[-1] - below).double()
        return precision.sum(-1) / positives[..., 0]


class TopRows(Metric):
    tasks = (CLASSIFICATION,)

    def __init__(self, data: DataSpec, label: Label | None, descending: bool) -> None:
        super().__init__(data)
        self.sought = data.positive if label is None else class_position(label, data.classes)
        self.descending = descending
        if self.sought is None and not data.open_set:
            raise ValueError("With more than two classes, name the one to look for in `label`.")

    def recalls(self, predictions: Predictions, targets: Tensor, ks: list[int]) -> Tensor:
        """`[members, ks]`. Rows that tie at the cut share the places that are left."""
        if self.sought is not None and self.positive is None:
            scores = self.probabilities(predictions, targets)[..., self.sought]
        else:
            scores = self.read(predictions, "score", targets.shape)
            scores = scores if self.sought == self.positive else -scores
        scores = scores if self.descending else -scores
        hits = targets != UNKNOWN if self.sought is None else self.classes(targets) == self.sought
        ks = [min(k, targets.shape[1]) for k in ks]
        top, found = scores.topk(max(ks)).values, []
        for k in ks:
            above, tied = scores > top[:, k - 1 : k], scores == top[:, k - 1 : k]
            share = (k - above.sum(1)).double() / tied.sum(1)
            found.append(
                nan_where(((above & hits).sum(1) + share * (tied & hits).sum(1)) / hits.sum(1), scores.isnan())
            )
        return torch.stack(found, 1)


@register("metric", "recall_at_k")
class RecallAtK(TopRows):
    """The share of a class's rows that are among the k with the highest scores. By default, of the positive class."""

    def __init__(self, data: DataSpec, k: Count, label: Label | None = None, descending: bool = True) -> None:
        super().__init__(data, label, descending)
        self.k = k

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        return self.recalls(predictions, targets, [self.k])[:, 0]


@register("metric", "area_under_recall_at_k")
class AreaUnderRecallAtK(TopRows):
    """The trapezoid area under recall at each of `ks`. `normalize` divides it by the largest k."""

    def __init__(
        self,
        data: DataSpec,
        ks: Annotated[list[Count], MinLen(2)],
        label: Label | None = None,
        descending: bool = True,
        normalize: bool = True,
    ) -> None:
        super().__init__(data, label, descending)
        self.ks, self.normalize = sorted(ks), normalize

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        recalls = self.recalls(predictions, targets, self.ks)
        return torch.trapezoid(recalls, recalls.new_tensor(self.ks)) / (self.ks[-1] if self.normalize else 1)
