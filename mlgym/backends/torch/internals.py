"""The private parts of torch that stacks are built on. `docs/architecture.md` lists all that are used."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor


def is_checkpointing() -> bool:
    """Whether this code will run again during the backward pass."""
    return bool(torch._C._autograd._top_saved_tensors_default_hooks(True))


def is_recomputed() -> bool:
    """The same for gradient checkpointing of either kind. The reentrant one switches forward gradients off."""
    return is_checkpointing() or not torch._C._is_fwd_grad_enabled()


def unrecorded() -> AbstractContextManager[Any]:
    """Within it, no recording sees the kernels that run."""
    return torch._C._DisableTorchDispatch()


def untransformed() -> AbstractContextManager[Any]:
    """Within it, tensors are made as outside `vmap`."""
    return torch._C._DisableFuncTorch()


def is_transformed() -> bool:
    """Whether the user's code is within a transform of its own, such as `torch.func.grad`, or a second `vmap`."""
    innermost = torch._C._functorch.peek_interpreter_stack()
    return innermost is not None and (
        innermost.level() > 1 or innermost.key() != torch._C._functorch.TransformType.Vmap
    )


def is_batched(tensor: Tensor) -> bool:
    return torch._C._functorch.is_batchedtensor(tensor)


def unwrapped(tensor: Tensor) -> Tensor:
    """What autograd sees of a tensor under `vmap`."""
    return torch._C._functorch.get_unwrapped(tensor) if is_batched(tensor) else tensor


def memory_of(tensor: Tensor) -> int:
    """The same for all views of a tensor."""
    with torch._C.DisableTorchFunction():
        return unwrapped(tensor).untyped_storage()._cdata


def users_of_memory(tensor: Tensor) -> int:
    """It grows by one with each view of the tensor that is alive."""
    return torch._C._storage_Use_Count(memory_of(tensor))


def on_all_members(function: Callable[..., Any], *tensors: Tensor | None) -> Any:
    """Calls a function outside the stack's `vmap`, on tensors whose first axis is that of the members.

    That axis has length 1 where all members share a tensor, and for a lone job. The results have it too. A function's
    own `vmap` rule would do the same, at five times the cost of each call.
    """
    if not any(tensor is not None and is_batched(tensor) for tensor in tensors):
        with _outside_vmap():
            results = function(*(None if tensor is None else tensor[None] for tensor in tensors))
            return results.squeeze(0) if isinstance(results, Tensor) else [result.squeeze(0) for result in results]
    with _outside_vmap():
        results = function(*(None if tensor is None else _members_first(tensor) for tensor in tensors))
    add_axis = torch._C._functorch._add_batch_dim
    return add_axis(results, 0, 1) if isinstance(results, Tensor) else [add_axis(result, 0, 1) for result in results]


@contextmanager
def _outside_vmap() -> Iterator[None]:
    is_inside = torch._C._functorch.maybe_current_level() is not None
    leaving = torch._functorch.pyfunctorch.temporarily_pop_interpreter_stack() if is_inside else nullcontext()
    with leaving, torch._C.DisableTorchFunction():
        yield


def _members_first(tensor: Tensor) -> Tensor:
    plain, axis = torch._C._functorch._unwrap_batched(tensor, 1)
    if axis is None:
        return plain[None]
    return plain.movedim(axis, 0) if axis else plain
