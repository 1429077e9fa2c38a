"""Supervised autoencoders: Eq. 3.13 and 3.14 of the thesis. One model, with a switch in it and one in its loss."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

import mlgym
from mlgym_openset.autoencoder import Autoencoder
from mlgym_openset.layers import perceptron
from mlgym_openset.roles import inlier_class
from mlgym_openset.thresholds import Batches


@mlgym.register("model", "sae", default_loss="sae")
class SAE(nn.Module):
    """A supervised autoencoder: a perceptron with the layers `head` classifies the encoding."""

    reads_error: ClassVar[bool] = False

    def __init__(
        self, data: mlgym.DataSpec, hidden: Sequence[PositiveInt] = (256, 128), head: Sequence[PositiveInt] = ()
    ) -> None:
        super().__init__()
        self.inliers_are_positive = inlier_class(data) == data.positive
        self.autoencoder = Autoencoder(data.n_features, hidden)
        self.head = perceptron([hidden[-1] + self.reads_error, *head, 1])

    def forward(self, x: Tensor) -> mlgym.Predictions:
        x = x.flatten(1)
        code = self.autoencoder.encoder(x)
        error = (self.autoencoder.decoder(code) - x).square().mean(1)
        logit = self.head(torch.cat([code, error[:, None]], 1) if self.reads_error else code)[:, 0]
        return {"logits": logit, "error": error, "reject": (logit > 0) ^ self.inliers_are_positive}


@mlgym.register("model", "saer", default_loss="sae")
class SAER(SAE):
    """An `sae` whose classifier also reads the reconstruction error."""

    reads_error = True


@mlgym.register("model", "asae", default_loss="asae")
class ASAE(SAE):
    """An `sae` that is trained to reconstruct only the inliers well."""


@mlgym.register("model", "asaer", default_loss="asae")
class ASAER(SAER):
    """An `saer` that is trained to reconstruct only the inliers well."""


@mlgym.register("loss", "sae")
class SAELoss(nn.Module):
    """Cross-entropy, with the share `class_weight` (λ), and reconstruction error, each over its initial mean."""

    scales: Tensor

    def __init__(self, class_weight: mlgym.PerMember = 0.5) -> None:
        super().__init__()
        if not 0 <= class_weight <= 1:
            raise ValueError("`class_weight` is a share from 0 to 1.")
        self.class_weight = class_weight
        self.register_buffer("scales", torch.ones(2))

    def prepare(self, model: nn.Module, train: Batches) -> None:
        self.scales.copy_(torch.cat([_terms(model(batch.x), batch) for batch in train]).mean(0))

    def forward(self, predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
        cross_entropy, error = (_terms(predictions, batch) / self.scales).unbind(1)
        return self.class_weight * cross_entropy + (1 - self.class_weight) * self.reconstruction(error, batch)

    def reconstruction(self, error: Tensor, batch: mlgym.Batch) -> Tensor:
        return error


@mlgym.register("loss", "asae")
class ASAELoss(SAELoss):
    """The `sae` loss, where the errors of rows that are no inliers are driven up to `limit`, with `rest_weight` (α).

    `limit` is in units of the mean error before training.
    """

    def __init__(
        self, class_weight: mlgym.PerMember = 0.5, rest_weight: mlgym.PerMember = 1.0, limit: mlgym.PerMember = 1.0
    ) -> None:
        super().__init__(class_weight)
        self.rest_weight, self.limit = rest_weight, limit

    def reconstruction(self, error: Tensor, batch: mlgym.Batch) -> Tensor:
        rest = torch.where(error > self.limit, 0.0, -self.rest_weight * error)
        return torch.where(batch.y == inlier_class(batch.data), error, rest)


def _terms(predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
    """Each row's cross-entropy and reconstruction error."""
    logit = predictions["logits"]
    return torch.stack([functional.softplus(torch.where(batch.positive, -logit, logit)), predictions["error"]], 1)
