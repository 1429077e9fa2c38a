"""The quickest way to call a recorded kernel so that it writes into given tensors."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tag, Tensor

aten = torch.ops.aten

_ARITHMETIC = {"add", "sub", "mul", "div"}
# Their Python bindings cost a microsecond less than `torch.ops`, and also write into a given tensor for a number.
_BOUND_IN_PYTHON = {*_ARITHMETIC, "addcmul", "neg", "sigmoid", "exp", "log", "lerp", "mm", "addmm"}
# torch takes five times as long to compare into booleans.
_COMPARISONS = {"gt": np.greater, "ge": np.greater_equal, "lt": np.less, "le": np.less_equal}
_ZEROS = {"zeros", "zeros_like", "new_zeros"}


def bound(kernel: Any, args: Any, kwargs: dict[str, Any], results: list[Any]) -> Iterator[partial[Any]]:
    if not isinstance(kernel, torch._ops.OpOverload):
        yield partial(kernel, *(tensor.numpy() for tensor in args))
        return
    name = kernel.overloadpacket.__name__
    compares = name in _COMPARISONS and bool(results) and _is_wide_float(args[0])
    if compares or (name.removesuffix("_") in _ARITHMETIC and _is_wide_float(args[0])):
        args = [args[0], _as_tensor(args[1], args[0].dtype), *args[2:]]
    if name in _BOUND_IN_PYTHON and isinstance(args[0], Tensor):
        yield partial(getattr(torch, name), *args, **kwargs, **dict(zip(["out"], results, strict=False)))
    elif name.removesuffix("_") in (*_BOUND_IN_PYTHON, "copy") and not results:
        yield partial(getattr(Tensor, name), *args, **kwargs)
    elif compares and args[0].dtype == args[1].dtype:
        yield partial(_COMPARISONS[name], *(tensor.numpy() for tensor in (*args, *results)))
    elif kernel is aten.relu.default:
        yield partial(torch.clamp_min, args[0], 0, out=results[0])
    elif kernel in (aten.select_backward.default, aten.slice_backward.default):
        view = aten.select.int if kernel is aten.select_backward.default else aten.slice.Tensor
        yield partial(results[0].zero_)
        yield partial(view(results[0], *args[2:]).copy_, args[0])
    elif kernel is aten.constant_pad_nd.default and min(args[1]) >= 0:
        yield from _padding(results[0], *args)
    elif not results:
        yield partial(kernel._op, *args, **kwargs)
    elif name in _ZEROS:
        yield partial(results[0].zero_)
    elif kernel is aten.mkldnn_rnn_layer.default and results[-1] is not None and results[-1].numel():
        yield partial(_run_lstm, partial(kernel._op, *args, **kwargs), results)
    elif kernel in (aten.clone.default, aten._to_copy.default):
        yield partial(results[0].copy_, args[0])
    elif (form := _writing_form(kernel)) and all(result is not None for result in results):
        yield partial(form[0], *args, **kwargs, **dict(zip(form[1], results, strict=True)))
    elif "empty" not in name:
        yield partial(_run_and_copy, partial(kernel._op, *args, **kwargs), results)


def _padding(inner: Tensor, source: Tensor, ends: list[int], value: float = 0) -> Iterator[partial[Any]]:
    for axis, (before, after) in enumerate(zip(ends[::2], ends[1::2], strict=True), 1):
        first, inner, last = inner.split([before, source.shape[-axis], after], -axis)
        yield from (partial(border.fill_, value) for border in (first, last) if border.numel())
    yield partial(inner.copy_, source)


def copied_bytes(step: partial[Any]) -> int:
    """What a step copies since its kernel makes its own results."""
    return sum(result.nbytes for result in step.args[1] if result is not None) if step.func is _run_and_copy else 0


def _as_tensor(value: Tensor | float, dtype: torch.dtype) -> Tensor:
    """Given a number, torch makes a tensor of it and converts that at each call."""
    return value if isinstance(value, Tensor) else torch.tensor(value, dtype=dtype, device="cpu")


def _is_wide_float(value: Any) -> bool:
    """With a number, narrower types are computed more exactly than with a tensor."""
    return isinstance(value, Tensor) and value.dtype in (torch.float32, torch.float64)


@cache
def _writing_form(kernel: Any) -> tuple[Any, list[str]] | None:
    """The overload that writes its results into given tensors, and the names for those."""
    wanted = [(argument.name, argument.type) for argument in kernel._schema.arguments]
    for name in kernel.overloadpacket.overloads():
        form = getattr(kernel.overloadpacket, name)
        outs = [argument.name for argument in form._schema.arguments if argument.is_out]
        if outs and [(a.name, a.type) for a in form._schema.arguments if not a.is_out] == wanted:
            return None if Tag.generated in form.tags else (form._op, outs)
    return None


def _run_lstm(kernel: Callable[[], Any], results: list[Tensor]) -> None:
    """oneDNN fills its workspace for the backward pass only while gradients are on. It is too large to copy."""
    with torch.enable_grad():
        *found, workspace = kernel()
    for result, tensor in zip(results, found, strict=False):
        result.copy_(tensor)
    results[-1].set_(workspace)


def _run_and_copy(kernel: Callable[[], Any], results: list[Tensor | None]) -> None:
    found = kernel()
    for result, tensor in zip(results, [found] if isinstance(found, Tensor) else found, strict=True):
        if result is not None:
            result.copy_(tensor)
