"""The decoupling autoencoder: Eq. 4.1 to 4.7 of the thesis."""

import math
from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import mlgym
from mlgym_openset.autoencoder import Autoencoder
from mlgym_openset.roles import positive_class

SMALLEST_BOUNDARY = 1e-3


@mlgym.register("model", "dae", default_loss="dae")
class DAE(nn.Module):
    """A decoupling autoencoder. It reconstructs the positive class, and learns the error at which the rest begins."""

    def __init__(
        self, data: mlgym.DataSpec, hidden: Sequence[PositiveInt] = (256, 128), boundary: mlgym.PerMember = 0.5
    ) -> None:
        super().__init__()
        positive_class(data)
        self.autoencoder = Autoencoder(data.n_features, hidden)
        self.boundary = learned_boundary(boundary)

    def forward(self, x: Tensor) -> mlgym.Predictions:
        error = self.autoencoder.error(x)
        predictions = {"error": error, "boundary": self.boundary}
        if self.training:
            return predictions
        # The probability underflows to ties, so rows are ranked by their error.
        probability = log_inlier_probability(error, self.boundary).exp()
        return predictions | {"score": -error, "probabilities": probability, "reject": error > self.boundary}

    def after_step(self) -> None:
        self.boundary.copy_(self.boundary.clamp(min=SMALLEST_BOUNDARY))


def learned_boundary(start: float, *shape: int) -> nn.Parameter:
    if start < SMALLEST_BOUNDARY:
        raise ValueError(f"`boundary` must be at least {SMALLEST_BOUNDARY}.")
    return nn.Parameter(torch.full(shape, float(start)))


def log_inlier_probability(error: Tensor, boundary: Tensor) -> Tensor:
    """A Gaussian of the error that is one half at the boundary."""
    return -math.log(2) * (error / boundary).square()


def binary_cross_entropy(log_p: Tensor, target: Tensor) -> Tensor:
    # The clamp keeps log(1 - p) finite for a perfect reconstruction, where `where` would pass on a NaN gradient.
    return -torch.where(target, log_p, torch.log(-torch.expm1(log_p.clamp(max=-1e-12))))


@mlgym.register("loss", "dae")
class DAELoss(nn.Module):
    """Pulls inliers' errors below the boundary, pushes the rest's above it, classifies, and shrinks the boundary.

    The weights are the thesis's λ₀ to λ₃. `margin` is σ₂: how far from the boundary a row is still pushed.
    """

    def __init__(
        self,
        inlier_weight: mlgym.PerMember = 1.0,
        rest_weight: mlgym.PerMember = 0.1,
        class_weight: mlgym.PerMember = 0.1,
        boundary_weight: mlgym.PerMember = 0.01,
        margin: mlgym.PerMember = 1.0,
    ) -> None:
        super().__init__()
        if margin <= 0:
            raise ValueError("`margin` must be above zero.")
        self.inlier_weight, self.rest_weight, self.class_weight = inlier_weight, rest_weight, class_weight
        self.boundary_weight, self.margin = boundary_weight, margin

    def forward(self, predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
        error, boundary, inlier = predictions["error"], predictions["boundary"], batch.positive
        cross_entropy = binary_cross_entropy(log_inlier_probability(error, boundary), inlier)
        reconstruction = self.reconstruction(error, boundary, inlier)
        return reconstruction + self.class_weight * cross_entropy + self.boundary_weight * boundary.abs()

    def reconstruction(self, error: Tensor, boundary: Tensor, inlier: Tensor) -> Tensor:
        """Eq. 4.5. The weights are constants: no gradient passes through them."""
        beyond = (error - boundary).detach()
        on_own_side = torch.where(inlier, -beyond, beyond).clamp(min=0)
        weight = (
            torch.where(inlier, self.inlier_weight, -self.rest_weight) * (-0.5 * (on_own_side / self.margin) ** 2).exp()
        )
        return weight * error
