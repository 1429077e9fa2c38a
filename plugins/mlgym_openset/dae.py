"""The decoupling autoencoder: Eq. 4.1 to 4.7 of the thesis."""

import math
from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import mlgym
from mlgym_openset.autoencoder import Autoencoder
from mlgym_openset.boundary import AS_PUBLISHED, LearnedBoundary
from mlgym_openset.roles import positive_class


@mlgym.register("model", "dae", default_loss="dae", default_sampler="balanced", earlier_defaults=AS_PUBLISHED)
class DAE(LearnedBoundary):
    """A decoupling autoencoder. It reconstructs the positive class, and learns the error at which the rest begins.

    `standardize` scales the inputs and the initial weights. `fit_boundary` corrects the learned boundary on the
    validation rows once training has ended. The thesis's model has neither.
    """

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        boundary: mlgym.PerMember = 1.0,
        standardize: bool = True,
        fit_boundary: bool = True,
    ) -> None:
        positive_class(data)
        super().__init__(Autoencoder(data.n_features, hidden, standardize=standardize), boundary, (), fit_boundary)

    def forward(self, x: Tensor) -> mlgym.Predictions:
        error = self.autoencoder.error(x)
        predictions = {"error": error, "boundary": self.boundary}
        if self.training:
            return predictions
        # The probability underflows to ties, so rows are ranked by their error.
        probability = log_inlier_probability(error, self.boundary).exp()
        return predictions | {"score": -error, "probabilities": probability, "reject": error > self.boundary}


def log_inlier_probability(error: Tensor, boundary: Tensor) -> Tensor:
    """A Gaussian of the error that is one half at the boundary."""
    return -math.log(2) * (error / boundary).square()


def binary_cross_entropy(log_p: Tensor, target: Tensor) -> Tensor:
    # The clamp keeps log(1 - p) finite for a perfect reconstruction, where `where` would pass on a NaN gradient.
    return -torch.where(target, log_p, torch.log(-torch.expm1(log_p.clamp(max=-1e-12))))


class DecouplingLoss(nn.Module):
    """The weights and the reconstruction term that the losses `dae` and `informer` share."""

    def __init__(
        self, inlier_weight: float, rest_weight: float, class_weight: float, boundary_weight: float, margin: float
    ) -> None:
        super().__init__()
        if margin <= 0:
            raise ValueError("`margin` must be above zero.")
        self.inlier_weight, self.rest_weight, self.class_weight = inlier_weight, rest_weight, class_weight
        self.boundary_weight, self.margin = boundary_weight, margin

    def reconstruction(self, error: Tensor, boundary: Tensor, inlier: Tensor) -> Tensor:
        """Eq. 4.5. The weights are constants: no gradient passes through them."""
        beyond = (error - boundary).detach()
        on_own_side = torch.where(inlier, -beyond, beyond).clamp(min=0)
        weight = (
            torch.where(inlier, self.inlier_weight, -self.rest_weight) * (-0.5 * (on_own_side / self.margin) ** 2).exp()
        )
        return weight * error


@mlgym.register("loss", "dae", earlier_defaults={"score_ratio": False})
class DAELoss(DecouplingLoss):
    """Pulls inliers' errors below the boundary, pushes the rest's above it, classifies, and shrinks the boundary.

    The weights are the thesis's λ₀ to λ₃. `margin` is σ₂: how far from the boundary a row is still pushed.

    This loss is lowest while the rest is still near the boundary, and one far inlier can outweigh all other rows.
    With `score_ratio`, evaluation takes the logistic loss of the odds (boundary / error)² instead.
    """

    def __init__(
        self,
        inlier_weight: mlgym.PerMember = 1.0,
        rest_weight: mlgym.PerMember = 0.1,
        class_weight: mlgym.PerMember = 1.0,
        boundary_weight: mlgym.PerMember = 0.1,
        margin: mlgym.PerMember = 1.0,
        score_ratio: bool = True,
    ) -> None:
        super().__init__(inlier_weight, rest_weight, class_weight, boundary_weight, margin)
        self.score_ratio = score_ratio

    def forward(self, predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
        error, boundary, inlier = predictions["error"], predictions["boundary"], batch.positive
        if self.score_ratio and not self.training:
            log_ratio = (error / boundary).clamp(min=1e-12).log()
            return nn.functional.softplus(2 * torch.where(inlier, log_ratio, -log_ratio))
        cross_entropy = binary_cross_entropy(log_inlier_probability(error, boundary), inlier)
        reconstruction = self.reconstruction(error, boundary, inlier)
        return reconstruction + self.class_weight * cross_entropy + self.boundary_weight * boundary.abs()
