"""Sigmoid networks, single or as several independent copies side by side."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

Linear = Callable[[int, int], nn.Module]


class ParallelLinear(nn.Module):
    """Independent linear layers in one product, from `[rows, inputs]` or `[copies, rows, inputs]` to the latter."""

    def __init__(self, copies: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5  # as in nn.Linear
        self.weight = nn.Parameter(torch.empty(copies, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(copies, 1, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x.expand(len(self.weight), -1, -1), self.weight)


@torch.no_grad()
def start_after_sigmoid(layer: nn.Module, gain: float) -> None:
    """Multiplies a new layer's weights, and sets its bias to cancel the mean of its inputs, which is one half."""
    assert isinstance(layer, nn.Linear | ParallelLinear)
    layer.weight.mul_(gain)
    layer.bias.copy_(-layer.weight.sum(1).view_as(layer.bias) / 2)  # both kinds have their inputs on that axis


def sigmoid_layers(sizes: Sequence[int], linear: Linear = nn.Linear) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(sizes) for layer in (linear(*pair), nn.Sigmoid())))


def perceptron(sizes: Sequence[int], linear: Linear = nn.Linear) -> nn.Sequential:
    """Sigmoid layers, then a linear one."""
    return sigmoid_layers(sizes[:-1], linear).append(linear(*sizes[-2:]))
