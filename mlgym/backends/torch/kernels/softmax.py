"""A CPU's softmax is vectorised along the last axis. With less than a vector there, it is fifteen times slower."""

from typing import Any

from torch import Tensor
from torch.nn import functional

SHORTEST_VECTOR = 16


def _is_slow(input: Tensor, dim: Any) -> bool:
    is_last = input.ndim >= 2 and dim in (-1, input.ndim - 1)
    return is_last and input.is_cpu and input.shape[-1] < SHORTEST_VECTOR <= input.numel() // max(1, input.shape[-1])


def along_first_axis(name: str, input: Tensor, dim: Any = None, *args: Any, **options: Any) -> Tensor:
    """In place of `softmax` and `log_softmax`, as `name` says."""
    if args or options.get("dtype") or not _is_slow(input, dim):
        return NotImplemented
    return getattr(input.movedim(-1, 0), name)(0).movedim(0, -1).contiguous()


def cross_entropy(input: Tensor, target: Tensor, **options: Any) -> Tensor:
    if (
        options.pop("label_smoothing", 0.0) != 0
        or target.is_floating_point()
        or input.ndim != 2
        or not _is_slow(input, 1)
    ):
        return NotImplemented
    return functional.nll_loss(along_first_axis("log_softmax", input, 1), target, **options)
