"""torch's random functions, replaced by ones that follow from a key. They work under `vmap` and in a recording."""

import inspect
import math
import operator
import random
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function

from mlgym.backends.torch.compatibility import why_no_fast_paths
from mlgym.backends.torch.internals import (
    is_batched,
    is_recomputed,
    is_transformed,
    on_all_members,
    unrecorded,
    untransformed,
    unwrapped,
)
from mlgym.backends.torch.kernels import attention, recurrent
from mlgym.backends.torch.kernels.products import are_ordinary

LARGEST_KEPT_MATRIX = 1 << 18  # values; batches of ever new shapes would otherwise fill the memory with tables
signature = cache(inspect.signature)


def call_replacement(replacement: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """NotImplemented also for a spelling of the arguments that only torch's function takes."""
    try:
        return replacement(*args, **kwargs)
    except TypeError:
        try:
            signature(replacement).bind(*args, **kwargs)
        except TypeError:
            return NotImplemented
        raise


@cache
def _random_odd(size: int, device: torch.device) -> Tensor:
    values = np.random.PCG64(0).random_raw(size).astype(np.uint32).view(np.int32) | 1
    return torch.from_numpy(values).to(device, non_blocking=True)


def _table(shape: tuple[int, ...], device: torch.device, last_axis_outermost: bool = False) -> Tensor:
    count = math.prod(shape)
    values = _random_odd(1 << count.bit_length(), device)[:count]
    return values.view(shape[-1], *shape[:-1]).movedim(0, -1) if last_axis_outermost else values.view(shape)


@lru_cache(64)
def _kept_matrix(rows: int, width: int, device: torch.device) -> Tensor:
    with unrecorded(), untransformed(), torch.inference_mode(False):
        return _table((rows, width), device, last_axis_outermost=True).contiguous()


def _laid_out(values: Tensor, like: Tensor) -> Tensor:
    """A pass over two tensors in different layouts takes several times as long."""
    order = sorted(range(like.ndim), key=lambda axis: -like.stride()[axis])
    return values.permute(order).contiguous().permute([order.index(axis) for axis in range(like.ndim)])


@cache
def _call_constants(call: int) -> tuple[int, int]:
    """An even factor and an odd term, so that any key gives an odd number."""
    rng = random.Random(call)
    return 4 * rng.getrandbits(29) + 2, 2 * rng.getrandbits(30) + 1


class KeyedDraws(TorchFunctionMode):
    """A draw is a fixed table of random odd numbers, times an odd number that follows from the key and the call.

    The products wrap around. For each key their high bits are uniform, and uncorrelated with another key's.
    """

    quick = False  # whether it may use other kernels than torch's

    def __init__(self, key: Tensor) -> None:
        self.key = key
        self.calls = 0
        self._is_supported = not why_no_fast_paths()  # else torch draws, seeded with each step's key

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _LOOKED_INTO and self._may_replace():
            with self:
                return redispatch_function(func, types, args, kwargs)
        replacement = _REPLACEMENTS.get(func)
        if replacement and kwargs.get("generator") is None and kwargs.get("out") is None and self._may_replace():
            options = {name: value for name, value in kwargs.items() if name != "generator"}
            result = call_replacement(replacement, self, *args, **options)
            if result is not NotImplemented:
                return result
        return func(*args, **kwargs)

    def _may_replace(self) -> bool:
        """Gradient checkpointing runs its part again during the backward pass, where only torch's draws repeat."""
        return self._is_supported and not is_recomputed()

    def positions(self, shape: tuple[int, ...], last_axis_outermost: bool = False) -> Tensor:
        """In a matrix, a column's values do not depend on the width, so padding a layer changes no mask."""
        shape = tuple(map(operator.index, shape))
        if len(shape) == 2 and math.prod(shape) <= LARGEST_KEPT_MATRIX:
            return _kept_matrix(*shape, self.key.device)
        if len(shape) == 2:
            return _table(shape, self.key.device, last_axis_outermost=True).contiguous()
        return _table(shape, self.key.device, last_axis_outermost)

    def bits(self, shape: tuple[int, ...], last_axis_outermost: bool = False, like: Tensor | None = None) -> Tensor:
        """Uniform int32 values, which lie in memory as those of `like` do."""
        self.calls += 1
        factor, term = _call_constants(self.calls)
        positions = self.positions(shape, last_axis_outermost)
        return (positions if like is None else _laid_out(positions, like)) * (self.key * factor + term)

    def uniform(self, shape: Any) -> Tensor:
        """From 0 up to 1, in float32."""
        return (self.bits(tuple(shape)) >> 8).float() * 2.0**-24 + 0.5

    def normal(self, shape: Any) -> Tensor:
        return torch.erfinv((self.bits(tuple(shape)) >> 8).float() * 2.0**-23 + 2.0**-24) * math.sqrt(2)

    def fill(self, tensor: Tensor, values: Tensor) -> Tensor:
        """For a function that draws in place."""
        return tensor.copy_(values)


def _dropout(
    draws: KeyedDraws,
    input: Tensor,
    p: Any = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    spatial: int = 0,
    last_axis_outermost: bool = False,
) -> Tensor:
    """`p` is a tensor where it differs within a stack."""
    if not isinstance(p, Tensor) and not 0 <= p <= 1:
        raise ValueError(f"The dropout probability must be between 0 and 1, not {p}.")
    if not training or (not isinstance(p, Tensor) and p == 0):
        return input
    shape = tuple(input.shape)
    if spatial:  # whole channels; like torch, take the first two axes unless the batch axis is absent
        kept = 1 if spatial != 2 and len(shape) == spatial + 1 else 2
        shape = shape[:kept] + (1,) * (len(shape) - kept)
    like = input if is_batched(input) and input.ndim > 2 and not spatial else None
    values, threshold = draws.bits(shape, last_axis_outermost, like).float(), (p - 0.5) * 2.0**32
    keep = _at_least(values, threshold).to(input.device, input.dtype)
    if isinstance(p, Tensor):
        mask = keep * (1 / (1 - p.detach())).nan_to_num(posinf=0.0).to(input.dtype)
    else:
        mask = keep.mul_(1 / (1 - p) if p < 1 else 0.0)
    return input.mul_(mask) if inplace else input * mask


def _at_least(values: Tensor, threshold: Tensor | float) -> Tensor:
    """As ones and zeros, in place of `values`. On a CPU, a comparison into booleans takes six times as long."""
    if is_transformed():
        return values >= threshold
    if not isinstance(threshold, Tensor):
        return on_all_members(lambda all_values: all_values.ge_(threshold), values)

    def compare(all_values: Tensor, thresholds: Tensor) -> Tensor:
        is_shared = len(all_values) < len(thresholds)
        out = all_values.new_empty(len(thresholds), *all_values.shape[1:]) if is_shared else all_values
        return torch.ge(all_values, thresholds.detach().view(-1, *[1] * (all_values.ndim - 1)), out=out)

    return on_all_members(compare, values, threshold.float())


def _require(valid: Tensor | bool, what: str) -> None:
    """torch checks its arguments so. As a kernel that raises, the check is part of a recording."""
    if valid is False:
        raise RuntimeError(what)
    if isinstance(valid, Tensor) and valid.is_cpu and not is_transformed():
        torch._assert_async(unwrapped(valid).all(), what)


def _placed(values: Tensor, options: dict[str, Any], dtype: torch.dtype) -> Tensor:
    device = torch.get_default_device() if options.get("device") is None else options["device"]
    values = values.to(device, options.get("dtype") or dtype)
    return values.requires_grad_() if options.get("requires_grad") else values


def _draw(kind: str, draws: KeyedDraws, *sizes: Any, size: Any = None, **options: Any) -> Tensor:
    if size is None:
        size = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes
    dtype = options.get("dtype") or torch.get_default_dtype()
    if not dtype.is_floating_point:
        return NotImplemented
    values = getattr(draws, kind)(size)
    if kind == "uniform" and dtype.itemsize < 4:  # rounding must not reach 1
        values = values.clamp(max=1 - torch.finfo(dtype).eps / 2)
    return _placed(values, options, dtype)


def _draw_like(kind: str, draws: KeyedDraws, input: Tensor, **options: Any) -> Tensor:
    given = {name: value for name, value in options.items() if value is not None}
    return _draw(kind, draws, input.shape, **{"dtype": input.dtype, "device": input.device, **given})


def _normal(draws: KeyedDraws, mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> Tensor:
    given = [value for value in (mean, std) if isinstance(value, Tensor)]
    if any(value.is_complex() for value in given) or (options.get("dtype") or torch.float32).is_complex:
        return NotImplemented
    _require(std >= 0, "normal expects std >= 0")
    noise = draws.normal(torch.broadcast_shapes(*(value.shape for value in given)) if given else size)
    widest = max(given, key=Tensor.dim, default=None)  # the other may be a single number on the CPU
    noise = _placed(noise, options, torch.get_default_dtype()) if widest is None else noise.to(widest)
    return (mean + std * noise).detach()


def _bernoulli(draws: KeyedDraws, input: Tensor, p: Any = None) -> Tensor:
    p = input if p is None else p
    _require((p >= 0) & (p <= 1), "bernoulli expects probabilities between 0 and 1")
    return (draws.uniform(input.shape).to(input.device) < p).to(input.dtype)


def _multinomial(draws: KeyedDraws, input: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    """The largest of each weight over an exponential draw is distributed as the weights are."""
    if replacement and num_samples > 1:
        return NotImplemented
    is_valid = ((input >= 0) & (input < math.inf)).all(-1) & (input.sum(-1) > 0)
    _require(is_valid, "multinomial expects finite weights, none negative and not all zero")
    waits = -torch.log1p(-draws.uniform(input.shape).to(input.device)) + 2.0**-30
    return (input.detach() / waits).topk(num_samples).indices


def _randperm(draws: KeyedDraws, n: int, **options: Any) -> Tensor:
    return _placed(draws.bits((n,)).sort(stable=True).indices, options, torch.int64)


def _randint(draws: KeyedDraws, *numbers: Any, low: int = 0, high: int = 0, size: Any = None, **options: Any) -> Tensor:
    if size is None:
        *numbers, size = numbers  # type: ignore[assignment]
    if len(numbers) == 2:
        low, high = numbers
    elif numbers:  # the one that no keyword gives
        low, high = (numbers[0], high) if high else (low, numbers[0])
    if not 0 < high - low <= 1 << 20:
        return NotImplemented
    return _placed(((draws.bits(tuple(size)).long() + 2**31) * (high - low) >> 32) + low, options, torch.int64)


def _in_place(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def fill(draws: KeyedDraws, tensor: Tensor, *args: Any, **options: Any) -> Tensor:
        if tensor.is_complex() or options.keys() & {"from", "to"}:
            return NotImplemented
        values = call_replacement(draw, draws, tensor.shape, *args, **options)
        return values if values is NotImplemented else draws.fill(tensor, values.to(tensor.device, tensor.dtype))

    return fill


def _attention(
    draws: KeyedDraws,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: Any = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    drops = isinstance(dropout_p, Tensor) or dropout_p > 0
    is_stacked = any(map(is_batched, (query, key, value)))
    if enable_gqa or not (drops or is_stacked) or not attention.is_small(query, key):
        return NotImplemented
    is_alike = query.shape[:-2] == key.shape[:-2] == value.shape[:-2]
    quick = draws.quick and is_alike and are_ordinary(query, key, value) and not is_transformed()
    drop = partial(_dropout, draws, p=dropout_p, last_axis_outermost=True)
    return attention.attention(drop, quick, query, key, value, attn_mask, is_causal, scale)


def _recurrent(func: Any, draws: KeyedDraws, *args: Any) -> Any:
    if not recurrent.is_plain_call(args):
        return NotImplemented
    weights, has_biases, layers, dropout, training = args[2:7]
    drop = partial(_dropout, draws, p=dropout, training=training)
    if is_batched(weights[0]) and (torch.is_autocast_enabled(args[0].device.type) or is_transformed()):
        return NotImplemented  # and then `vmap` refuses it
    if is_batched(weights[0]):
        return recurrent.layer_by_layer(partial(recurrent.one_layer, func), drop, *args)

    def torchs(x: Tensor, first: Any, layer_weights: Any, bidirectional: bool) -> Any:
        return func(x, first, layer_weights, has_biases, 1, 0.0, training, bidirectional, False)

    return recurrent.layer_by_layer(torchs, drop, *args) if training and layers > 1 and dropout else NotImplemented


# Written in Python, with draws inside that this mode would not otherwise see.
_LOOKED_INTO = {functional.multi_head_attention_forward, functional.gumbel_softmax}
_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    functional.dropout: _dropout,
    functional.dropout1d: partial(_dropout, spatial=1),
    functional.dropout2d: partial(_dropout, spatial=2),
    functional.dropout3d: partial(_dropout, spatial=3),
    torch.dropout: lambda draws, input, p, train: _dropout(draws, input, p, train),
    functional.scaled_dot_product_attention: _attention,
    **{func: partial(_recurrent, func) for func in recurrent.LAYERS},
    torch.rand: partial(_draw, "uniform"),
    torch.randn: partial(_draw, "normal"),
    torch.rand_like: partial(_draw_like, "uniform"),
    torch.randn_like: partial(_draw_like, "normal"),
    torch.normal: _normal,
    torch.randperm: _randperm,
    torch.randint: _randint,
    **dict.fromkeys([torch.bernoulli, Tensor.bernoulli], _bernoulli),
    **dict.fromkeys([torch.multinomial, Tensor.multinomial], _multinomial),
    Tensor.normal_: _in_place(lambda draws, shape, mean=0.0, std=1.0: mean + std * draws.normal(shape)),
    Tensor.uniform_: _in_place(lambda draws, shape, low=0.0, high=1.0: low + (high - low) * draws.uniform(shape)),
    Tensor.bernoulli_: _in_place(lambda draws, shape, p=0.5: draws.uniform(shape) < p),
    Tensor.exponential_: _in_place(
        lambda draws, shape, lambd=1.0: 2.0**-30 - torch.log1p(-draws.uniform(shape)) / lambd
    ),
}
