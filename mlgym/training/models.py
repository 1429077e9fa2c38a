"""Built-in models."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from mlgym.config.registry import register
from mlgym.data.source import DataSpec

Activation = Literal["relu", "gelu", "silu", "leaky_relu", "tanh", "sigmoid"]
Probability = Annotated[float, Field(ge=0, lt=1)]

_ACTIVATIONS = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}


def _dense(sizes: list[int], activation: Activation, dropout: float, batch_norm: bool) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(sizes[:-1]):
        layers.append(nn.Linear(inputs, outputs))
        layers.extend([nn.BatchNorm1d(outputs)] if batch_norm else [])
        layers.append(_ACTIVATIONS[activation]())
        layers.extend([nn.Dropout(dropout)] if dropout else [])
    return layers.append(nn.Linear(sizes[-2], sizes[-1]))


@register("model", "mlp")
class MLP(nn.Module):
    """A multi-layer perceptron on the flattened inputs. With `hidden: []` it is a linear model."""

    def __init__(
        self,
        data: DataSpec,
        hidden: Sequence[PositiveInt] = (128, 64),
        activation: Activation = "relu",
        dropout: Probability = 0.0,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.layers = _dense([data.n_features, *hidden, data.n_outputs], activation, dropout, batch_norm)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x.reshape(len(x), -1).to(self.layers[0].weight.dtype))  # type: ignore[arg-type]


@register("model", "conv_net")
class ConvNet(nn.Module):
    """Unpadded convolutions, one max pooling, then a perceptron. Images are (channels, height, width), or grey."""

    def __init__(
        self,
        data: DataSpec,
        channels: Annotated[Sequence[PositiveInt], Field(min_length=1)] = (32, 64),
        kernel_size: PositiveInt = 3,
        pool: PositiveInt = 2,
        hidden: Sequence[PositiveInt] = (128,),
        activation: Activation = "relu",
        dropout: Probability = 0.0,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        if len(data.shape) not in (2, 3):
            raise ValueError(
                f"conv_net needs images, but a sample has shape {data.shape}. For `digits`, set images: true."
            )
        self.shape = (1, *data.shape)[-3:]
        self.features = nn.Sequential()
        for inputs, outputs in pairwise([self.shape[0], *channels]):
            self.features.append(nn.Conv2d(inputs, outputs, kernel_size))
            self.features.extend([nn.BatchNorm2d(outputs)] if batch_norm else [])
            self.features.append(_ACTIVATIONS[activation]())
        self.features.append(nn.MaxPool2d(pool))
        height, width = ((side - len(channels) * (kernel_size - 1)) // pool for side in self.shape[1:])
        if min(height, width) < 1:
            raise ValueError(f"Images of shape {self.shape} are too small for these convolutions and this pooling.")
        self.head = _dense([channels[-1] * height * width, *hidden, data.n_outputs], activation, dropout, batch_norm)

    def forward(self, x: Tensor) -> Tensor:
        images = x.reshape(len(x), *self.shape).to(self.head[0].weight.dtype)  # type: ignore[arg-type]
        return self.head(self.features(images).flatten(1))
