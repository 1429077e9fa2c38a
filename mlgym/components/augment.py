"""Random changes to training rows. The training loop seeds their draws; in evaluation they do nothing."""

from typing import Annotated, Literal

import torch
from annotated_types import Ge, Le
from torch import Tensor, nn

from mlgym.core.data_spec import DataSpec
from mlgym.core.registry import register


@register("preprocess", "noise")
class Noise(nn.Module):
    """Adds Gaussian noise to training rows. List it after the scaling, so that `std` is in scaled units."""

    def __init__(self, data: DataSpec, std: Annotated[float, Ge(0)] = 0.1) -> None:
        super().__init__()
        if any(column.categories for column in data.columns):
            raise ValueError("Noise would change the categories of this table. List `one_hot` before it.")
        self.std = std

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_floating_point():
            raise ValueError("Noise needs real numbers, and these inputs are integers. List `standardize` before it.")
        return torch.add(x, torch.randn_like(x), alpha=self.std) if self.training else x


@register("preprocess", "flip")
class Flip(nn.Module):
    """Mirrors each training image with probability `p`."""

    def __init__(
        self,
        data: DataSpec,
        direction: Literal["horizontal", "vertical"] = "horizontal",
        p: Annotated[float, Ge(0), Le(1)] = 0.5,
    ) -> None:
        super().__init__()
        _require_images(data, "flip")
        self.axis = -1 if direction == "horizontal" else -2
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        chosen = torch.rand((x.shape[0],) + (1,) * (x.ndim - 1), device=x.device) < self.p
        return torch.where(chosen, x.flip(self.axis), x)


@register("preprocess", "shift")
class Shift(nn.Module):
    """Moves each training image by up to `pixels` along both axes. The edge's pixels fill the gap."""

    def __init__(self, data: DataSpec, pixels: Annotated[int, Ge(0)] = 2) -> None:
        super().__init__()
        _require_images(data, "shift")
        if pixels >= min(data.shape[-2:]):
            raise ValueError(f"A shift of {pixels} pixels can move an image of shape {data.shape} out of sight.")
        self.pixels = pixels

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        rows, height, width = x.shape[0], *x.shape[-2:]
        offset = (torch.rand((rows, 2, 1), device=x.device) * (2 * self.pixels + 1)).long() - self.pixels
        down = (torch.arange(height, device=x.device) + offset[:, 0]).clamp(0, height - 1)
        across = (torch.arange(width, device=x.device) + offset[:, 1]).clamp(0, width - 1)
        source = (down[:, :, None] * width + across[:, None, :]).reshape(rows, 1, -1)
        planes = x.reshape(rows, -1, height * width)
        return planes.gather(2, source.expand_as(planes)).reshape(x.shape)


def _require_images(data: DataSpec, name: str) -> None:
    if len(data.shape) < 2:
        raise ValueError(f"`{name}` needs images, whose last axes are height and width. These have shape {data.shape}.")
