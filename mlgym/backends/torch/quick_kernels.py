"""Puts the quicker forms in place of torch's functions while a step runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mlgym.backends.torch.draws import KeyedDraws, call_replacement
from mlgym.backends.torch.internals import is_batched, is_checkpointing, is_transformed
from mlgym.backends.torch.kernels import convolution, products, recurrent, softmax


def _constant(data: Any, *args: Any, **options: Any) -> Tensor:
    """A tensor made from a number, which a recording can then hold."""
    if args or type(data) not in (int, float, bool) or options.get("requires_grad"):
        return NotImplemented
    return torch.full((), data, **options)


def _mean(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """torch's backward pass writes the gradient out in the default layout, which the next pass then has to cross."""
    if input.ndim < 3 or not is_batched(input) or not input.is_floating_point() or not input.numel():
        return NotImplemented
    total = input.sum(*args, **options)
    return total / (input.numel() // total.numel())


def _bmm(first: Tensor, second: Tensor) -> Tensor:
    is_valid = first.ndim == second.ndim == 3 and len(first) == len(second)
    return products.batched_product(first, second) if is_valid else NotImplemented


def _cell(func: Any, *args: Any) -> Any:
    is_stacked = is_batched(args[2]) and not torch.is_autocast_enabled(args[0].device.type)
    return recurrent.one_step(func, *args) if is_stacked else NotImplemented


# Each gives NotImplemented where torch's own is as good.
_KERNELS: dict[Any, Callable[..., Any]] = {
    functional.linear: products.linear,
    functional.cross_entropy: softmax.cross_entropy,
    functional.conv1d: convolution.conv1d,
    functional.batch_norm: convolution.batch_norm,
    **dict.fromkeys([torch.mean, Tensor.mean], _mean),
    torch.tensor: _constant,
    **dict.fromkeys([torch.matmul, Tensor.matmul], products.batched_product),
    **dict.fromkeys([torch.bmm, Tensor.bmm], _bmm),
    **dict.fromkeys([torch.tanh, Tensor.tanh], products.tanh),
    **{
        getattr(home, name): partial(softmax.along_first_axis, name)
        for home in (torch, Tensor, functional)
        for name in ("softmax", "log_softmax")
    },
    **{func: partial(_cell, func) for func in recurrent.CELLS},
}


class QuickKernels(KeyedDraws):
    quick = True

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Gradient checkpointing runs this part again without this mode, and must find the same saved tensors.
        if (
            func in _KERNELS
            and args
            and not is_checkpointing()
            and not is_transformed()
            and "out" not in (kwargs or ())
        ):
            result = call_replacement(_KERNELS[func], *args, **kwargs or {})
            if result is not NotImplemented:
                return result
        return super().__torch_function__(func, types, args, kwargs)
