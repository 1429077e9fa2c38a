"""The one-class and the adversarially trained autoencoder: Eq. 3.3 to 3.5 of the thesis."""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import mlgym
from mlgym_openset.autoencoder import Autoencoder
from mlgym_openset.dae import log_inlier_probability
from mlgym_openset.roles import inlier_class, positive_class
from mlgym_openset.thresholds import Batches, collect

Reconstructs = Literal["inliers", "positive"]

PROVISIONAL_THRESHOLD = 0.5  # half the error of an untrained model on standardised data
DEFAULT_LOWER = 3.0


@mlgym.register("model", "oca", default_loss="oca", earlier_defaults={"standardize": False})
class OCA(nn.Module):
    """A one-class autoencoder. It learns to reconstruct inliers, and rejects above a threshold on the error.

    Inliers are those of an open set, or else the class that is not positive. `reconstructs: positive` overrules that.
    The threshold is fitted on the validation rows once training has ended. `standardize` scales the inputs.
    """

    threshold: Tensor
    inlier_class: Tensor

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        reconstructs: Reconstructs = "inliers",
        standardize: bool = True,
    ) -> None:
        super().__init__()
        inlier = inlier_class(data) if reconstructs == "inliers" else positive_class(data)
        self.inliers_are_positive = inlier == data.positive
        self.autoencoder = Autoencoder(data.n_features, hidden, standardize=standardize)
        self.register_buffer("threshold", torch.tensor(PROVISIONAL_THRESHOLD))
        self.register_buffer("inlier_class", torch.tensor(inlier), persistent=False)

    def prepare(self, train: Batches) -> None:
        self.autoencoder.fit_scaler(train)

    def forward(self, x: Tensor) -> mlgym.Predictions:
        error = self.autoencoder.error(x)
        predictions = {"error": error, "inlier_class": self.inlier_class}
        if self.training:
            return predictions
        reject, probability = error > self.threshold, log_inlier_probability(error, self.threshold).exp()
        if self.inliers_are_positive:
            return predictions | {"reject": reject, "label": ~reject, "score": -error, "probabilities": probability}
        return predictions | {"reject": reject, "label": reject, "score": error, "probabilities": 1 - probability}

    def finalize(self, train: Batches, val: Batches) -> None:
        error, y = collect(self, val, "error")
        inlier = y == self.inlier_class
        if self.inliers_are_positive or inlier.all():
            self.threshold.copy_(-mlgym.acceptance_threshold(-error, inlier))
        else:  # F1 is that of the rejected rows, which include one that is at the threshold
            self.threshold.copy_(mlgym.best_f1_threshold(error, ~inlier).nextafter(error.new_zeros(())))


@mlgym.register("model", "ata", default_loss="ata", default_sampler="balanced", earlier_defaults={"standardize": False})
class ATA(OCA):
    """An adversarially trained autoencoder: an `oca` whose loss also drives the errors of other rows up.

    `standardize` scales the inputs and the initial weights. The thesis's model does not.
    """

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        reconstructs: Reconstructs = "inliers",
        standardize: bool = True,
    ) -> None:
        super().__init__(data, hidden, reconstructs, standardize)
        if standardize:
            self.autoencoder.standardize_hidden_layers()
            self.threshold.fill_(DEFAULT_LOWER / 2)


def is_inlier(predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
    return batch.y == predictions["inlier_class"]


@mlgym.register("loss", "oca")
def one_class(predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
    """The reconstruction error of an inlier, and zero for any other row."""
    return torch.where(is_inlier(predictions, batch), predictions["error"], 0.0)


@mlgym.register("loss", "ata", earlier_defaults={"score_shortfall": False})
class ATALoss(nn.Module):
    """Minimises inliers' errors, and moves the rest's into the range from `lower` to `band` times that.

    `rest_weight` is the thesis's α. Errors are in units of their mean over the training rows before training.

    The loss of a rest row rises to zero as it reaches the range, so the lowest loss is not the best epoch's. With
    `score_shortfall`, evaluation counts how far such a row is below `lower` instead. Training is the same either way.
    """

    scale: Tensor

    def __init__(
        self,
        rest_weight: mlgym.PerMember = 1.0,
        lower: mlgym.PerMember = DEFAULT_LOWER,
        band: mlgym.PerMember = 2.0,
        score_shortfall: bool = True,
    ) -> None:
        super().__init__()
        if lower <= 0 or band < 1:
            raise ValueError("`lower` must be above zero, and `band` at least 1.")
        self.rest_weight, self.lower, self.band = rest_weight, lower, band
        self.score_shortfall = score_shortfall
        self.register_buffer("scale", torch.tensor(1.0))

    def prepare(self, model: nn.Module, train: Batches) -> None:
        self.scale.copy_(collect(model, train, "error")[0].mean())

    def forward(self, predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
        error, inlier = predictions["error"] / self.scale, is_inlier(predictions, batch)
        if self.score_shortfall and not self.training:
            return torch.where(inlier, error, self.rest_weight * (self.lower - error).clamp(min=0))
        minimised = inlier | (error > self.band * self.lower)
        return torch.where(minimised, error, torch.where(error < self.lower, -self.rest_weight * error, 0.0))
