"""The one autoencoder that every model here is built on."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn


class Autoencoder(nn.Module):
    """Sigmoid layers down to the last of `hidden` and back up, then a linear one."""

    def __init__(self, n_features: int, hidden: Sequence[int]) -> None:
        super().__init__()
        if not hidden:
            raise ValueError("An autoencoder needs at least one hidden layer.")
        self.encoder = _sigmoid_layers([n_features, *hidden])
        self.decoder = _sigmoid_layers(hidden[::-1]).append(nn.Linear(hidden[0], n_features))

    def forward(self, x: Tensor) -> Tensor:
        return self.decoder(self.encoder(x))

    def error(self, x: Tensor) -> Tensor:
        """Each row's mean squared reconstruction error."""
        x = x.flatten(1)
        return (self(x) - x).square().mean(1)


def _sigmoid_layers(sizes: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.Sigmoid())))
