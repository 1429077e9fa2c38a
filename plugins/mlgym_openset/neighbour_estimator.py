"""The scikit-learn estimator behind `neighbour_distance`."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import NearestNeighbors

import mlgym


class NeighbourDistance(ClassifierMixin, BaseEstimator):
    """With `inlier` it tells that class from the other, by a threshold that gives the best F1 of the class `positive`.

    The threshold is fitted on training rows, none of which counts as its own neighbour.
    """

    decides_by_distance = True

    def __init__(
        self,
        k: int = 5,
        max_rows: int = 10_000,
        inlier: int | None = None,
        positive: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.k, self.max_rows, self.inlier, self.positive, self.random_state = (
            k,
            max_rows,
            inlier,
            positive,
            random_state,
        )

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        order = np.random.default_rng(self.random_state).permutation(len(x))
        self.classes_ = np.unique(y) if self.inlier is None else np.arange(2)
        known = self.classes_ if self.inlier is None else [self.inlier]
        groups = [order[y[order] == label] for label in known]
        share = min(1, self.max_rows / max(1, sum(map(len, groups))))
        kept = [rows[: max(self.k + 1, round(share * len(rows)))] for rows in groups]
        if max(map(len, kept)) < 2:
            raise mlgym.InputError("It needs two training rows of one known class.")
        self.references_ = [x[rows].astype(np.float32) for rows in kept]
        among_inliers = np.concatenate([self._distance(rows) for rows in self.references_ if len(rows) > 1])
        self.scale_ = float(among_inliers.std()) or 1.0
        if self.inlier is not None:
            rest = order[y[order] != self.inlier]
            self._fit_threshold(among_inliers, x[rest[: int(np.ceil(share * len(rest)))]])
        return self

    def _fit_threshold(self, among_inliers: np.ndarray, rest: np.ndarray) -> None:
        of_rest = self._distance(self.references_[0], rest) if len(rest) else among_inliers[:0]
        distances = torch.from_numpy(np.concatenate([among_inliers, of_rest]))
        inlier = torch.arange(len(distances)) < len(among_inliers)
        nudge = 1e-9 * self.scale_  # a row that is right at a threshold belongs to the positive class
        if self.inlier == self.positive or inlier.all():
            self.threshold_ = -mlgym.acceptance_threshold(-distances, inlier).item() + nudge
        else:
            self.threshold_ = mlgym.best_f1_threshold(distances, ~inlier).item() - nudge

    def _distance(self, references: np.ndarray, x: np.ndarray | None = None) -> np.ndarray:
        """Without `x`, of each reference to the others."""
        search = NearestNeighbors(n_neighbors=min(self.k, len(references) - (x is None)), algorithm="brute")
        return search.fit(references).kneighbors(None if x is None else x.astype(np.float32))[0].mean(1, np.float64)

    def decision_function(self, x: np.ndarray) -> Any:
        """In deviations of the distances among inliers. For two classes it is above zero for the second."""
        distances = np.stack([self._distance(references, x) for references in self.references_], 1)
        threshold, scale = self._threshold_and_scale()
        return (threshold - (distances if self.inlier is None else distances[:, 0])) / scale

    def _threshold_and_scale(self) -> tuple[float, float]:
        return 0.0 if self.inlier is None else self.threshold_, -self.scale_ if self.inlier == 0 else self.scale_

    def onnx_model(self) -> Any:
        from mlgym_openset.neighbour_onnx import decisions_model  # onnx comes with the extra `export`

        return decisions_model(self.references_, self.k, *self._threshold_and_scale())

    def predict(self, x: np.ndarray) -> np.ndarray:
        decisions = self.decision_function(x)
        return self.classes_[decisions.argmax(1) if self.inlier is None else (decisions > 0).astype(int)]
