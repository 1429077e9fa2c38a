"""Whether this torch has the private functions that the fast paths are built on. Plain training needs none of them.

A function that is still there and gives other results is found by the audits.
"""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

import torch

from mlgym.backends.torch import internals

PRIVATE_NAMES = [
    "_C._autograd._top_saved_tensors_default_hooks",
    "_C._DisableFuncTorch",
    "_C._DisableTorchDispatch",
    "_C._functorch._add_batch_dim",
    "_C._functorch._unwrap_batched",
    "_C._functorch.get_unwrapped",
    "_C._functorch.is_batchedtensor",
    "_C._functorch.maybe_current_level",
    "_C._functorch.peek_interpreter_stack",
    "_C._functorch.TransformType.Vmap",
    "_C._is_fwd_grad_enabled",
    "_C._storage_Use_Count",
    "_C.DisableTorchFunction",
    "_assert_async",
    "_foreach_add_",
    "_foreach_copy_",
    "_functorch.pyfunctorch.temporarily_pop_interpreter_stack",
    "_fused_adam_",
    "_fused_adamw_",
    "_fused_sgd_",
    "_is_all_true",
    "_ops.OpOverload",
]
_CALLS: dict[str, Callable[[], Any]] = {
    "the check for gradient checkpointing": internals.is_checkpointing,
    "the stack of transforms": internals.is_transformed,
    "leaving vmap": lambda: internals.on_all_members(torch.clone, torch.empty(1)),
    "the count of a tensor's views": lambda: internals.users_of_memory(torch.empty(1)),
}


@cache
def why_no_fast_paths() -> str | None:
    for name in PRIVATE_NAMES:
        try:
            attrgetter(name)(torch)
        except AttributeError:
            return f"torch {torch.__version__} has no `torch.{name}`"
    for what, call in _CALLS.items():
        try:
            call()
        except (AttributeError, RuntimeError, TypeError, ValueError):
            return f"{what} works otherwise in torch {torch.__version__}"
    return None
