"""An embedding with a padding token, for which `vmap` leaves out the wrong rows' gradients past the first member."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None, *args: Any, **kwargs: Any) -> Tensor:
    vectors = functional.embedding(input, weight, None, *args, **kwargs)
    if padding_idx is None or not torch.is_grad_enabled():
        return vectors
    is_padding = input == padding_idx % len(weight)
    return torch.where(is_padding.unsqueeze(-1), vectors.detach(), vectors)
