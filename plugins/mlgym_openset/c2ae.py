"""The class-conditioned autoencoder (Oza and Patel, 2019)."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

import mlgym
from mlgym_openset.autoencoder import Autoencoder
from mlgym_openset.classifiers import Rejecting, cross_entropy, one_hot
from mlgym_openset.layers import perceptron
from mlgym_openset.roles import known_classes
from mlgym_openset.thresholds import Batches, collect

TAIL_SHARE = 0.1
SMALLEST_TAIL = 10


@mlgym.register("model", "c2ae", default_loss="c2ae")
class C2AE(Rejecting):
    """A classifier whose encoding is decoded as each class in turn. It rejects a row that no class reconstructs.

    The threshold comes from the training rows' errors, for an expected share `unknown_share` of unknown rows.
    """

    conditions: Tensor

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        head: Sequence[PositiveInt] = (32,),
        unknown_share: Annotated[float, Field(gt=0, lt=1)] = 0.5,
    ) -> None:
        super().__init__()
        classes, self.unknown_share = known_classes(data), unknown_share
        self.autoencoder = Autoencoder(data.n_features, hidden)
        self.head = perceptron([hidden[-1], *head, classes])
        self.modulation = nn.Linear(classes, 2 * hidden[-1])
        self.register_buffer("conditions", 2 * torch.eye(classes) - 1, persistent=False)

    def forward(self, x: Tensor) -> mlgym.Predictions:
        x = x.flatten(1)
        code = self.autoencoder.encoder(x)
        gain, shift = self.modulation(self.conditions).chunk(2, 1)
        # Only the classifier trains the encoder, so the paper's two stages can run side by side.
        reconstructions = self.autoencoder.decoder(code.detach()[:, None] * gain + shift)
        predictions = {"logits": self.head(code), "reconstructions": reconstructions}
        if self.training:
            return predictions
        error = (reconstructions - x[:, None]).abs().mean(2)
        return predictions | {"error": error, "uncertainty": error.amin(1)} | self.decide(-error.amin(1))

    def finalize(self, train: Batches, val: Batches) -> None:
        error, y = collect(self, train, "error")
        error, y = error[y != mlgym.UNKNOWN], y[y != mlgym.UNKNOWN]
        matches = y[:, None] == torch.arange(error.shape[1], device=y.device)
        match, other = (error[mask].double().cpu().numpy() for mask in (matches, ~matches))
        finite = bool(error.isfinite().all())
        self.threshold.fill_(-least_risky_threshold(match, other, self.unknown_share) if finite else math.nan)


def least_risky_threshold(match: np.ndarray, other: np.ndarray, unknown_share: float) -> float:
    """The error at which a match is least likely to lie above, or a reconstruction as another class below."""
    candidates = np.unique(np.concatenate([match, other]))
    risk = (1 - unknown_share) * _exceeds(match, candidates) + unknown_share * _exceeds(-other, -candidates)
    return float(np.median(candidates[risk == risk.min()]))


def _exceeds(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The chance that a value is above each level: counted, and in the tail from a generalised Pareto fit."""
    from scipy.stats import genpareto

    counted = 1 - np.searchsorted(np.sort(values), levels, side="right") / len(values)
    start = np.quantile(values, 1 - TAIL_SHARE)
    tail = values[values > start] - start
    if len(tail) < SMALLEST_TAIL:
        return counted
    fitted = len(tail) / len(values) * genpareto.sf(levels - start, *genpareto.fit(tail, floc=0))
    return np.where(levels > start, fitted, counted)


@mlgym.register("loss", "c2ae")
def c2ae(predictions: mlgym.Predictions, batch: mlgym.Batch, match_weight: mlgym.PerMember = 0.9) -> Tensor:
    """Cross-entropy, and the absolute error of decoding a row as itself and as its neighbour of another class."""
    x, true_class = batch.x.flatten(1), one_hot(batch)
    neighbours = true_class.roll(1, 0) & ~true_class & batch.positive[:, None]

    def error(classes: Tensor, target: Tensor) -> Tensor:
        decoded = (classes[:, None].to(x.dtype) @ predictions["reconstructions"])[:, 0]
        return (decoded - target).abs().mean(1) * classes.any(1)

    reconstruction = match_weight * error(true_class, x) + (1 - match_weight) * error(neighbours, x.roll(1, 0))
    return cross_entropy(predictions["logits"], batch) + reconstruction
