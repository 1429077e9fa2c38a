"""The private parts of torch that stacks are built on. `docs/architecture.md` lists all that are used."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


def is_checkpointing() -> bool:
    """Whether this code will run again during the backward pass."""
    return bool(torch._C._autograd._top_saved_tensors_default_hooks(True))


def vmap_level() -> int | None:
    return torch._C._functorch.maybe_current_level()


def is_batched(tensor: Tensor) -> bool:
    return torch._C._functorch.is_batchedtensor(tensor)


def unwrapped(tensor: Tensor) -> Tensor:
    """What autograd sees of a tensor under `vmap`."""
    return torch._C._functorch.get_unwrapped(tensor) if is_batched(tensor) else tensor


@contextmanager
def outside_vmap() -> Iterator[None]:
    """Steps out of the stack's `vmap`. A function's own `vmap` rule would too, at five times the cost of each call."""
    with torch._functorch.pyfunctorch.temporarily_pop_interpreter_stack(), torch._C.DisableTorchFunction():
        yield


def all_members(tensor: Tensor) -> Tensor:
    """Outside `vmap`: the tensor with the members along its first axis, which has length 1 if they all share it."""
    plain, axis = torch._C._functorch._unwrap_batched(tensor, 1)
    if axis is None:
        return plain[None]
    return plain.movedim(axis, 0) if axis else plain


def one_member(tensor: Tensor, axis: int = 0) -> Tensor:
    """The reverse of `all_members`."""
    return torch._C._functorch._add_batch_dim(tensor, axis, 1)
