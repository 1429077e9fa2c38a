"""Built-in models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from mlgym.components.layers import Convolution, Dense, check_width, read_layers
from mlgym.core.registry import register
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


class _InTargetUnits(nn.Module):
    """A fresh network's outputs are near zero, and would take for ever to reach targets such as house prices."""

    mean: Tensor
    deviation: Tensor
    in_target_units = True

    def __init__(self, data: DataSpec) -> None:
        super().__init__()
        self.regresses = data.task == "regression"
        if self.regresses:
            self.register_buffer("mean", torch.zeros(data.n_outputs))
            self.register_buffer("deviation", torch.ones(data.n_outputs))

    def prepare(self, train: Any) -> None:
        if self.regresses:
            deviation, mean = torch.std_mean(train.targets.reshape(-1, len(self.mean)).double(), 0, correction=0)
            self.mean.copy_(mean)
            self.deviation.copy_(torch.where(deviation > 0, deviation, 1))

    def outputs(self, raw: Tensor) -> Tensor:
        return raw * self.deviation + self.mean if self.regresses else raw


@register("model", "mlp", needs_scaled_inputs=True)
class MLP(_InTargetUnits):
    """A multi-layer perceptron on the flattened inputs. With `hidden: []` it is a linear model."""

    def __init__(
        self,
        data: DataSpec,
        hidden: Sequence[PositiveInt] = (128, 64),
        activation: Activation = "relu",
        dropout: Probability = 0.0,
        batch_norm: bool = False,
    ) -> None:
        super().__init__(data)
        self.layers = _dense([data.n_features, *hidden, data.n_outputs], activation, dropout, batch_norm)

    def forward(self, x: Tensor) -> Tensor:
        return self.outputs(self.layers(x.reshape(len(x), -1).to(self.layers[0].weight.dtype)))  # type: ignore[arg-type]


@register("model", "conv_net")
class ConvNet(_InTargetUnits):
    """Unpadded convolutions, one max pooling, then a perceptron. Images are (channels, height, width), or grey.

    `layer_config` replaces `channels`, `kernel_size` and `hidden`. It lists `{type: conv, params: …}` and then
    `{type: fc, params: …}`, with the arguments of torch's Conv2d and Linear.
    """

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
        layer_config: list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(data)
        if len(data.shape) not in (2, 3):
            raise ValueError(
                f"conv_net needs images, but a sample has shape {data.shape}. For `digits`, set images: true."
            )
        convolutions = [Convolution(width, kernel_size) for width in channels]
        dense = [Dense(width) for width in (*hidden, data.n_outputs)]
        if layer_config is not None:
            if (tuple(channels), kernel_size, tuple(hidden)) != ((32, 64), 3, (128,)):
                raise ValueError("`layer_config` replaces `channels`, `kernel_size` and `hidden`. Remove those.")
            convolutions, dense = read_layers(layer_config)
        self.shape = (1, *data.shape)[-3:]
        self.features, width = nn.Sequential(), self.shape[0]
        for index, params in enumerate(convolutions):
            check_width(index, "in_channels", params.in_channels, width)
            self.features.append(nn.Conv2d(**vars(replace(params, in_channels=width))))
            width = params.out_channels
            self.features.extend([nn.BatchNorm2d(width)] if batch_norm else [])
            self.features.append(_ACTIVATIONS[activation]())
        if convolutions:  # pooling before a rising activation gives the same, and leaves it a quarter of the values
            self.features.insert(len(self.features) - (activation not in ("gelu", "silu")), nn.MaxPool2d(pool))
        sizes = [self._feature_count(), *(params.out_features for params in dense)]
        for index, layer in enumerate(dense):
            check_width(len(convolutions) + index, "in_features", layer.in_features, sizes[index])
        self.head = _dense(sizes, activation, dropout, batch_norm)

    @torch.no_grad()
    def _feature_count(self) -> int:
        try:
            return self.features.eval()(torch.zeros(1, *self.shape)).numel()
        except RuntimeError:
            raise ValueError(
                f"Images of shape {self.shape} are too small for these convolutions and this pooling."
            ) from None
        finally:
            self.features.train()

    def forward(self, x: Tensor) -> Tensor:
        images = x.reshape(len(x), *self.shape).to(self.head[0].weight.dtype)  # type: ignore[arg-type]
        # With channels last in memory, convolutions and pooling are up to twice as quick. `vmap` allows only this way.
        images = (
            images.permute(0, 2, 3, 1).flatten(1).contiguous().view(len(x), *self.shape[1:], -1).permute(0, 3, 1, 2)
        )
        return self.outputs(self.head(self.features(images).flatten(1)))
