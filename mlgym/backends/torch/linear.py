"""A quicker linear layer for training on a CPU. It is the same arithmetic, apart from rounding.

torch multiplies with MKL, which on AMD processors reaches half the speed of oneDNN for one large product, and falls
short of numpy's OpenBLAS for a stack of small ones. And under `vmap`, torch's own layer gives each weight's gradient
transposed, which is slow to copy.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mlgym.backends.torch.internals import (
    all_members,
    is_batched,
    is_checkpointing,
    one_member,
    outside_vmap,
    vmap_level,
)
from mlgym.backends.torch.randomness import KeyedDraws
from mlgym.backends.torch.replay.recording import with_numpy
from mlgym.runs.provenance import processor

LARGE_PRODUCT = 1 << 21  # multiplications; below this, oneDNN's set-up costs more than it saves


@cache
def _mkl_is_slow() -> bool:
    return torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available() and "AMD" in processor()


def _product(first: Tensor, second: Tensor, bias: Tensor | None = None) -> Tensor:
    """`first @ second + bias`, for two matrices or two stacks of them."""
    if _mkl_is_slow() and not torch.is_grad_enabled():  # with it, this is a backward pass that is itself differentiated
        if first.ndim == 2:
            return torch.ops.mkldnn._linear_pointwise(first, second.T, bias, "none", [], "")
        if torch.get_num_threads() == 1:
            result = first.new_empty(len(second), first.shape[1], second.shape[2])
            with_numpy(np.matmul, first, second, result)
            return result if bias is None else result.add_(bias.unsqueeze(-2))
    result = first @ second
    return result if bias is None else result.add_(bias.unsqueeze(-2))


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight.mT, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight), needed, grad = ctx.saved_tensors, ctx.needs_input_grad, grad.contiguous()
        return (
            _product(grad, weight) if needed[0] else None,
            _product(grad.mT, x) if needed[1] else None,
            grad.sum(-2) if needed[2] else None,
        )


def is_quicker_alone(network: nn.Module, rows: int) -> bool:
    """Whether a lone job has a layer that is large enough to gain."""
    sizes = [p.numel() for p in network.parameters() if p.ndim == 2 and p.is_cpu and p.dtype == torch.float32]
    return _mkl_is_slow() and rows * max(sizes, default=0) >= LARGE_PRODUCT


def _is_ordinary(input: Tensor, weight: Tensor) -> bool:
    is_dense = input.layout == weight.layout == torch.strided and input.ndim >= 2 and weight.ndim == 2
    return (
        is_dense
        and input.is_cpu
        and input.dtype == weight.dtype
        and input.numel() > 0
        and not torch.is_autocast_enabled("cpu")
    )


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """In place of `functional.linear`."""
    if _is_ordinary(input, weight):
        level = vmap_level()
        is_large = input.ndim == 2 and len(input) * weight.numel() >= LARGE_PRODUCT
        if level is None and is_large and input.dtype == torch.float32 and _mkl_is_slow():
            return _Affine.apply(input.contiguous(), weight, bias)
        if level == 1 and is_batched(weight):
            return _stacked(input, weight, bias)
    return functional.linear(input, weight, bias)


def _stacked(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    with outside_vmap():
        weights, x = all_members(weight), all_members(input).contiguous()
        rows = x.flatten(1, -2).expand(len(weights), -1, -1)
        result = _Affine.apply(rows, weights, None if bias is None else all_members(bias).expand(len(weights), -1))
        result = result if x.ndim == 3 else result.unflatten(1, x.shape[1:-1])
    return one_member(result)


class QuickKernels(KeyedDraws):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Gradient checkpointing runs this part again without this mode, and must find the same saved tensors.
        if func is functional.linear and not is_checkpointing():
            return linear(*args, **kwargs or {})
        return super().__torch_function__(func, types, args, kwargs)
