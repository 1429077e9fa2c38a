"""Reads `conv_net`'s `layer_config`."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError


@dataclass(frozen=True)
class Convolution:
    __pydantic_config__ = ConfigDict(extra="forbid")
    out_channels: PositiveInt
    kernel_size: PositiveInt | tuple[PositiveInt, PositiveInt]
    in_channels: PositiveInt | None = None
    stride: PositiveInt | tuple[PositiveInt, PositiveInt] = 1
    padding: NonNegativeInt | tuple[NonNegativeInt, NonNegativeInt] | Literal["same", "valid"] = 0
    dilation: PositiveInt = 1
    groups: PositiveInt = 1
    bias: bool = True


@dataclass(frozen=True)
class Dense:
    __pydantic_config__ = ConfigDict(extra="forbid")
    out_features: PositiveInt
    in_features: PositiveInt | None = None


def read_layers(layers: list[dict[str, Any]]) -> tuple[list[Convolution], list[Dense]]:
    found: dict[str, list[Any]] = {"conv": [], "fc": []}
    for index, layer in enumerate(layers):
        if layer.keys() != {"type", "params"} or layer["type"] not in ("conv", "fc"):
            raise ValueError(f"Layer {index} needs `type`, which is conv or fc, and `params`, and nothing else.")
        if layer["type"] == "conv" and found["fc"]:
            raise ValueError(f"Layer {index} is a convolution after an fc layer. Convolutions come first.")
        try:
            schema = Convolution if layer["type"] == "conv" else Dense
            found[layer["type"]].append(TypeAdapter(schema).validate_python(layer["params"]))
        except ValidationError as error:
            causes = [f"`{(detail['loc'] or ['params'])[0]}`: {detail['msg'].lower()}" for detail in error.errors()]
            raise ValueError(f"Layer {index}: {'; '.join(causes)}.") from None
    if not found["fc"]:
        raise ValueError("`layer_config` must end in an fc layer.")
    return found["conv"], found["fc"]


def check_width(layer: int, name: str, written: int | None, arriving: int) -> None:
    if written not in (None, arriving):
        raise ValueError(f"Layer {layer} has `{name}: {written}`, but receives {arriving}.")
