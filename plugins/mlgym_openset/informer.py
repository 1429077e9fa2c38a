"""The Informer: one decoupling autoencoder for each class. Eq. 5.1 to 5.3 and A.24 of the thesis."""

from collections.abc import Sequence
from functools import partial

from pydantic import PositiveInt
from torch import Tensor

import mlgym
from mlgym_openset.autoencoder import Autoencoder
from mlgym_openset.boundary import AS_PUBLISHED, LearnedBoundary
from mlgym_openset.classifiers import RankBy, cross_entropy, one_hot
from mlgym_openset.dae import DecouplingLoss, log_inlier_probability
from mlgym_openset.layers import ParallelLinear
from mlgym_openset.roles import known_classes


@mlgym.register("model", "informer", default_loss="informer", default_sampler="balanced", earlier_defaults=AS_PUBLISHED)
class Informer(LearnedBoundary):
    """One `dae` for each class. It rejects a row that none accepts, and tells aleatoric from epistemic uncertainty.

    `standardize` and `fit_boundary` are as in `dae`.
    """

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        boundary: mlgym.PerMember = 1.0,
        rank_by: RankBy = "log_probability",
        standardize: bool = True,
        fit_boundary: bool = True,
    ) -> None:
        classes = known_classes(data)
        autoencoder = Autoencoder(data.n_features, hidden, partial(ParallelLinear, classes), standardize)
        super().__init__(autoencoder, boundary, (classes,), fit_boundary)
        self.rank_by = rank_by

    def forward(self, x: Tensor) -> mlgym.Predictions:
        error = self.autoencoder.error(x).T
        predictions = {"error": error, "boundary": self.boundary[None]}
        if self.training:
            return predictions
        log_p = log_inlier_probability(error, self.boundary)
        predictions |= uncertainties(log_p)
        return predictions | {
            "logits": log_p,
            "probabilities": log_p.exp(),
            "score": -predictions["uncertainty"] if self.rank_by == "uncertainty" else log_p.amax(1),
            "reject": (error > self.boundary).all(1),
        }


def uncertainties(log_p: Tensor) -> mlgym.Predictions:
    """From each row's two most likely classes. Each part over their sum, `uncertainty`, is its share in Eq. A.24."""
    first, second = log_p.topk(2, dim=1).values.unbind(1)
    aleatoric, epistemic = second.exp(), -first.expm1()
    return {"aleatoric": aleatoric, "epistemic": epistemic, "uncertainty": aleatoric + epistemic}


@mlgym.register("loss", "informer")
class InformerLoss(DecouplingLoss):
    """Each class's `dae` reconstruction loss, the cross-entropy of the softmax of their probabilities, and boundaries.

    The weights and `margin` are as in the `dae` loss. A row of no known class is a rest row for every class.
    """

    def __init__(
        self,
        inlier_weight: mlgym.PerMember = 1.0,
        rest_weight: mlgym.PerMember = 0.1,
        class_weight: mlgym.PerMember = 3.0,
        boundary_weight: mlgym.PerMember = 0.01,
        margin: mlgym.PerMember = 0.3,
    ) -> None:
        super().__init__(inlier_weight, rest_weight, class_weight, boundary_weight, margin)

    def forward(self, predictions: mlgym.Predictions, batch: mlgym.Batch) -> Tensor:
        error, boundary = predictions["error"], predictions["boundary"]
        reconstruction = self.reconstruction(error, boundary, one_hot(batch)).sum(1)
        classification = cross_entropy(log_inlier_probability(error, boundary).exp(), batch)
        return reconstruction + self.class_weight * classification + self.boundary_weight * boundary.abs().sum()
