"""The one autoencoder that every model here is built on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mlgym_openset.input_scaler import InputScaler
from mlgym_openset.layers import Linear, perceptron, sigmoid_layers, start_after_sigmoid
from mlgym_openset.thresholds import Batches


class Autoencoder(nn.Module):
    """Sigmoid layers down to the last of `hidden` and back up, then a linear one."""

    def __init__(
        self, n_features: int, hidden: Sequence[int], linear: Linear = nn.Linear, standardize: bool = False
    ) -> None:
        super().__init__()
        if not hidden:
            raise ValueError("An autoencoder needs at least one hidden layer.")
        self.encoder = sigmoid_layers([n_features, *hidden], linear)
        self.decoder = perceptron([*hidden[::-1], n_features], linear)
        self.scaler = InputScaler(n_features) if standardize else None

    def standardize_hidden_layers(self) -> None:
        """Starts each with inputs of about unit variance. With torch's weights, each layer divides that by 50."""
        *inner, last = [*self.encoder, *self.decoder][2::2]
        for layer in inner:
            start_after_sigmoid(layer, gain=4 * 3**0.5)  # a sigmoid's slope is 1/4, and torch's gain is 1/√3
        start_after_sigmoid(last, gain=1)

    def fit_scaler(self, train: Batches) -> None:
        if self.scaler:
            self.scaler.fit(train)

    def forward(self, x: Tensor) -> Tensor:
        if self.scaler:
            return self.scaler.undo(self.decoder(self.encoder(self.scaler(x))))
        return self.decoder(self.encoder(x))

    def error(self, x: Tensor) -> Tensor:
        """Each row's mean squared error, after scaling: `[rows]`, or `[copies, rows]` with parallel layers."""
        x = self.scaler(x.flatten(1)) if self.scaler else x.flatten(1)
        difference = self.decoder(self.encoder(x)).sub_(x)
        if not self.training:
            return torch.linalg.vector_norm(difference, dim=-1).square() / x.shape[1]
        # The value and gradient of `difference.square().mean(-1)`, in three passes over memory in place of seven.
        half = (difference * difference.detach()).sum(-1) / x.shape[1]
        return 2 * half - half.detach()
