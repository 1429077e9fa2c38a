"""The one autoencoder that every model here is built on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mlgym_openset.layers import Linear, perceptron, sigmoid_layers


class Autoencoder(nn.Module):
    """Sigmoid layers down to the last of `hidden` and back up, then a linear one."""

    def __init__(self, n_features: int, hidden: Sequence[int], linear: Linear = nn.Linear) -> None:
        super().__init__()
        if not hidden:
            raise ValueError("An autoencoder needs at least one hidden layer.")
        self.encoder = sigmoid_layers([n_features, *hidden], linear)
        self.decoder = perceptron([*hidden[::-1], n_features], linear)

    def forward(self, x: Tensor) -> Tensor:
        return self.decoder(self.encoder(x))

    def error(self, x: Tensor) -> Tensor:
        """Each row's mean squared reconstruction error: `[rows]`, or `[copies, rows]` with parallel layers."""
        x = x.flatten(1)
        difference = self(x).sub_(x)
        if not self.training:
            return torch.linalg.vector_norm(difference, dim=-1).square() / x.shape[1]
        # The value and gradient of `difference.square().mean(-1)`, in three passes over memory in place of seven.
        half = (difference * difference.detach()).sum(-1) / x.shape[1]
        return 2 * half - half.detach()
