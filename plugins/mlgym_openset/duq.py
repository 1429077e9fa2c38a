"""Deterministic uncertainty quantification (van Amersfoort, Smith, Teh and Gal, 2020)."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import mlgym
from mlgym_openset.classifiers import Rejecting, one_hot
from mlgym_openset.dae import binary_cross_entropy
from mlgym_openset.layers import sigmoid_layers
from mlgym_openset.roles import known_classes

INITIAL_DEVIATION = 0.05


@mlgym.register("model", "duq", default_loss="duq")
class DUQ(Rejecting):
    """Gaussian kernels around one centroid for each class. It rejects a row that is far from all of them.

    Centroids are running means of their classes' embeddings, which keep the share `momentum` at each step.
    """

    counts: Tensor
    sums: Tensor

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        centroid_size: PositiveInt = 32,
        length_scale: mlgym.PerMember = 0.1,
        momentum: mlgym.PerMember = 0.99,
    ) -> None:
        super().__init__()
        if length_scale <= 0 or not 0 <= momentum < 1:
            raise ValueError("`length_scale` must be above zero, and `momentum` from 0 to below 1.")
        classes, sizes = known_classes(data), [data.n_features, *hidden]
        self.length_scale, self.momentum = length_scale, momentum
        self.features = sigmoid_layers(sizes)
        self.projection = nn.Parameter(INITIAL_DEVIATION * torch.randn(classes, centroid_size, sizes[-1]))
        self.register_buffer("counts", torch.ones(classes, 1))
        self.register_buffer("sums", INITIAL_DEVIATION * torch.randn(classes, centroid_size))

    def embed(self, features: Tensor) -> Tensor:
        return torch.einsum("rf,cef->rce", features, self.projection)

    def forward(self, x: Tensor) -> mlgym.Predictions:
        linears, activations = [layer for layer in self.features if isinstance(layer, nn.Linear)], [x.flatten(1)]
        for linear in linears:
            activations.append(linear(activations[-1]).sigmoid())
        offsets = self.embed(activations[-1]) - self.sums / self.counts
        log_kernel = -offsets.square().mean(2) / (2 * self.length_scale**2)
        kernel = log_kernel.exp()

        # The gradient of the kernels' sum by the input. It is written out, since autograd cannot run inside a stack.
        slope = -kernel[..., None] * offsets / (offsets.shape[2] * self.length_scale**2)
        slope = torch.einsum("rce,cef->rf", slope, self.projection)
        for linear, activation in zip(linears[::-1], activations[::-1], strict=False):
            slope = (slope * activation * (1 - activation)) @ linear.weight

        predictions = {"logits": log_kernel, "gradient_norm": torch.linalg.vector_norm(slope, dim=1)}
        if self.training:
            return predictions
        nearest = log_kernel.amax(1)
        return predictions | {"probabilities": kernel, "uncertainty": -nearest.expm1()} | self.decide(nearest)

    def after_step(self, batch: mlgym.Batch) -> None:
        embeddings = self.embed(self.features(batch.x.flatten(1)))
        membership = one_hot(batch).to(embeddings.dtype)[..., None]
        # A class that is absent from the batch keeps its centroid, and its count must not decay to zero.
        share = (1 - self.momentum) * membership.amax(0)
        self.counts.copy_(self.counts.lerp(membership.sum(0), share))
        self.sums.copy_(self.sums.lerp((membership * embeddings).sum(0), share))


@mlgym.register("loss", "duq")
def duq(predictions: mlgym.Predictions, batch: mlgym.Batch, gradient_penalty: mlgym.PerMember = 0.1) -> Tensor:
    """Each kernel's binary cross-entropy, and a penalty where the norm of their gradient by the input is not 1."""
    cross_entropy = binary_cross_entropy(predictions["logits"], one_hot(batch)).sum(1)
    return cross_entropy + gradient_penalty * (predictions["gradient_norm"] - 1).square()
