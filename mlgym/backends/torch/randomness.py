"""Random numbers that depend on (seed, epoch, batch, call) alone: not on stack-mates, nor on what ran before."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from mlgym.backends.torch.internals import is_checkpointing

TRAINING, EVALUATION, ORDER = range(3)  # separate streams


def step_keys(seeds: list[int], stream: int, epoch: int, batches: int) -> Tensor:
    """One int32 key for each batch and member."""
    keys = np.array(seeds, dtype=np.uint64)[None, :]
    for part in (np.uint64(stream), np.uint64(epoch), np.arange(batches, dtype=np.uint64)[:, None]):
        keys = _mix(_mix(keys) ^ part)
    return torch.from_numpy(keys.astype(np.uint32).view(np.int32))


def _mix(value: np.ndarray) -> np.ndarray:
    """The SplitMix64 step."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def seed_globally(seed: int) -> None:
    """For the draws that `KeyedDraws` does not replace, such as initial weights and a dataset's own augmentation."""
    seed &= 0xFFFFFFFF
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def random_state() -> tuple[Any, ...]:
    """Equal for as long as nothing draws from the global generators."""
    _, keys, *position = np.random.get_state()
    with torch._C._DisableTorchDispatch():  # this is no part of a recording
        return (
            random.getstate(),
            np.asarray(keys).tobytes(),
            position,
            torch.default_generator.get_state().numpy().tobytes(),
        )


@contextmanager
def own_random_state() -> Iterator[None]:
    """Leave the caller's random generators as they were."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


@cache
def _position_bits(size: int, device: torch.device) -> Tensor:
    bits = np.random.PCG64(0).random_raw(size).astype(np.uint32).view(np.int32)
    return torch.from_numpy(bits).to(device)


class KeyedDraws(TorchFunctionMode):
    """Replaces dropout, `rand` and `randn` with a hash of the key, which works under `vmap` and in a CUDA graph."""

    def __init__(self, key: Tensor) -> None:
        self.key = key
        self.calls = 0
        self._learning = torch.is_grad_enabled()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        replacement = _REPLACEMENTS.get(func)
        if replacement is None or kwargs.get("generator") is not None or kwargs.get("out") is not None:
            return func(*args, **kwargs)
        # Gradient checkpointing runs this part again during the backward pass, where only torch's draws repeat.
        if is_checkpointing() or self._learning > torch.is_grad_enabled():
            return func(*args, **kwargs)
        return replacement(self, *args, **kwargs)

    def positions(self, shape: tuple[int, ...]) -> Tensor:
        count = math.prod(shape)
        return _position_bits(1 << count.bit_length(), self.key.device)[:count].view(shape)

    def bits(self, shape: tuple[int, ...]) -> Tensor:
        """Uniform int32 values. Products wrap around, as a hash wants."""
        self.calls += 1
        bits = self.positions(shape) ^ (self.key + (self.calls * 0x9E3779B1 % 2**32 - 2**31))
        bits *= 0x7FEB352D
        bits ^= bits >> 15
        bits *= 0x2C1B3C6D
        return bits


def _dropout(
    draws: KeyedDraws, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, *, spatial: int = 0
) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"The dropout probability must be between 0 and 1, not {p}.")
    if not training or p == 0:
        return input
    shape = tuple(input.shape)
    if spatial:  # whole channels; like torch, take the first two axes unless the batch axis is absent
        kept = 1 if spatial != 2 and len(shape) == spatial + 1 else 2
        shape = shape[:kept] + (1,) * (len(shape) - kept)
    keep = draws.bits(shape) >= min(round(p * 2**32) - 2**31, 2**31 - 1)
    scale = keep.to(input.dtype).mul_(1 / (1 - p) if p < 1 else 0.0)
    return input.mul_(scale) if inplace else input * scale


def _draw(draws: KeyedDraws, *sizes: Any, normal: bool, size: Any = None, **options: Any) -> Tensor:
    if size is None:
        size = sizes[0] if len(sizes) == 1 and not isinstance(sizes[0], int) else sizes
    centred = (draws.bits(tuple(size)) >> 8).float() * 2.0**-24  # from -0.5 up to 0.5
    values = torch.erfinv(2 * centred + 2.0**-24) * math.sqrt(2) if normal else centred + 0.5
    device = torch.get_default_device() if options.get("device") is None else options["device"]
    values = values.to(device, options.get("dtype") or torch.get_default_dtype())
    return values.requires_grad_() if options.get("requires_grad") else values


def _draw_like(draws: KeyedDraws, input: Tensor, *, normal: bool, **options: Any) -> Tensor:
    return _draw(draws, input.shape, normal=normal, **{"dtype": input.dtype, "device": input.device, **options})


_REPLACEMENTS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    functional.dropout: _dropout,
    functional.dropout1d: partial(_dropout, spatial=1),
    functional.dropout2d: partial(_dropout, spatial=2),
    functional.dropout3d: partial(_dropout, spatial=3),
    torch.rand: partial(_draw, normal=False),
    torch.randn: partial(_draw, normal=True),
    torch.rand_like: partial(_draw_like, normal=False),
    torch.randn_like: partial(_draw_like, normal=True),
}
