"""torch's global settings while a job trains. The caller's come back afterwards."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from mlgym.backends.torch.randomness import own_random_state
from mlgym.core.threads import thread_pools


@contextmanager
def cpu_settings(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # numbers below 1e-38 are many times slower, and weight decay breeds them
    try:
        with own_random_state(), thread_pools("numpy").limit(limits=1, user_api="blas"):  # as in a worker
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@contextmanager
def gpu_settings(strict: bool = True) -> Iterator[None]:
    """Deterministic kernels, in which float32 means float32.

    Attention takes its deterministic kernels only in strict mode, in which an operation that has none raises.
    """
    backends: Any = torch.backends
    memory: Any = torch.utils.deterministic
    with ExitStack() as stack:
        # This is `use_deterministic_algorithms` without its import, which takes a second.
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("error" if strict else "warn")
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*does not have a deterministic implementation")
        for owner, name, value in [(backends.cudnn, "benchmark", False), (memory, "fill_uninitialized_memory", False)]:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        stack.enter_context(_without_tf32())
        yield


@contextmanager
def _without_tf32() -> Iterator[None]:
    """torch has an old and a new switch for each kind of kernel, and reading an old one raises if they disagree."""
    backends: Any = torch.backends
    kinds = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul]
    with ExitStack() as stack:
        for kind in kinds:
            stack.callback(setattr, kind, "fp32_precision", kind.fp32_precision)
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        with suppress(RuntimeError):
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        torch.set_float32_matmul_precision("highest")
        backends.cudnn.allow_tf32 = False
        for kind in kinds:
            kind.fp32_precision = "ieee"
        yield


def allow_nondeterministic_kernels() -> None:
    """Until `gpu_settings` ends. An operation that has a deterministic kernel still takes it, except attention."""
    torch.set_deterministic_debug_mode("warn")


def lacks_deterministic_kernel(error: BaseException | None) -> str | None:
    """The operation's name, if that is what the error or one of its causes is about."""
    seen = []  # an error may be its own cause
    while error and error not in seen:
        seen.append(error)
        operation, found, _ = str(error).partition(" does not have a deterministic implementation")
        if found and type(error) is RuntimeError:
            return operation
        error = error.__cause__
    return None
