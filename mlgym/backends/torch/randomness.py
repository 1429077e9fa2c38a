"""Random numbers that depend on (seed, epoch, batch, call) alone: not on stack-mates, nor on what ran before."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.torch.internals import unrecorded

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
    with unrecorded():
        return (
            random.getstate(),
            np.asarray(keys).tobytes(),
            position,
            [generator.get_state().numpy().tobytes() for generator in _generators()],
        )


def _generators() -> list[torch.Generator]:
    """The CPU's, and that of the GPU in use, which may not be read while a graph is being captured."""
    if not torch.cuda.is_initialized() or torch.cuda.is_current_stream_capturing():
        return [torch.default_generator]
    return [torch.default_generator, torch.cuda.default_generators[torch.cuda.current_device()]]


@contextmanager
def own_random_state() -> Iterator[None]:
    """Leave the caller's random generators as they were."""
    states = random.getstate(), np.random.get_state()
    generators = [(generator, generator.get_state()) for generator in _generators()]
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        for generator, state in generators:
            generator.set_state(state)
