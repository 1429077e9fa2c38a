"""Runs a function's recorded kernels again, on fixed buffers.

It is to a CPU what a CUDA graph is to a GPU. Modules, `vmap`, autograd, views and allocation fall away, which in a
small step take most of the time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tag, Tensor
from torch.utils._pytree import tree_map_only

from mlgym.backends.torch.replay.recording import Recorder, Recording, Unrecordable, View

aten = torch.ops.aten

BYTES_PER_KERNEL = 100_000  # copying these takes as long as the Python around one kernel
_READ_ONLY_SHAPES = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
# Their Python bindings cost a microsecond less than `torch.ops`, and also write into a given tensor for a number.
_BOUND_IN_PYTHON = {"add", "sub", "mul", "div", "addcmul", "neg", "sigmoid", "exp", "log", "lerp", "mm", "addmm"}


class Tape(Recording):
    def __init__(self, function: Callable[[], Sequence[Any]]) -> None:
        recorder = Recorder()
        outputs = tree_map_only(Tensor, recorder.view, list(self.run_and_undo(recorder, function)))
        constants = _fold_constants(recorder)
        memories = _share_memory(recorder, constants | {view.memory for view in outputs if isinstance(view, View)})

        @cache  # so that a step can give later ones other memory
        def tensor(view: View) -> Tensor:
            return torch.empty(0, dtype=view.dtype).set_(memories[view.memory], view.offset, view.shape, view.stride)

        self.outputs = tree_map_only(View, tensor, outputs)
        self._steps = [
            step
            for call in recorder.calls
            for step in _bound(call.kernel, *tree_map_only(View, tensor, (call.args, call.kwargs, call.results)))
        ]
        copied = [result for step in self._steps if step.func is _run_and_copy for result in step.args[1]]
        if sum(result.nbytes for result in copied if result is not None) > BYTES_PER_KERNEL * len(self._steps):
            raise Unrecordable("a replay would be no quicker")

    def replay(self) -> Sequence[Any]:
        with torch.inference_mode(), np.errstate(all="ignore"):
            for step in self._steps:
                step()
        return self.outputs


def _fold_constants(recorder: Recorder) -> set[int]:
    """Drops the calls that give the same each time. Their memory still holds that, and is returned."""
    written = {view.memory for call in recorder.calls for view in call.written()}
    constants: set[int] = set()
    calls = []
    for call in recorder.calls:
        made = {view.memory for view in call.results if view}
        reads_values = made and call.kernel.overloadpacket.__name__ not in _READ_ONLY_SHAPES
        inputs = {view.memory for view in call.views()} if reads_values else set()
        if made and inputs <= constants and not made & written:
            constants |= made
        else:
            calls.append(call)
    recorder.calls = calls
    return constants


def _share_memory(recorder: Recorder, kept: set[int]) -> dict[int, torch.UntypedStorage]:
    """Results take the memory of those that are no longer needed, which is still in the cache."""
    last_use = {
        view.memory: index
        for index, call in enumerate(recorder.calls)
        for view in [*call.views(), *filter(None, call.results)]
    }
    placed, free = dict(recorder.memories), list[torch.UntypedStorage]()
    for index, call in enumerate(recorder.calls):
        views, results = call.views(), list(filter(None, call.results))
        spent = {
            view.memory: view
            for view in [*views, *results]
            if last_use[view.memory] == index and view.memory in recorder.made - kept
        }
        for result in results:
            alike = [
                memory
                for memory, view in spent.items()
                if replace(view, memory=result.memory) == result
                and {other for other in views if other.memory == memory} == {view}
            ]
            size = placed[result.memory].nbytes()
            fitting = [position for position, memory in enumerate(free) if size <= memory.nbytes() <= 2 * size]
            if alike and len(results) == 1 and Tag.pointwise in call.kernel.tags:
                placed[result.memory] = placed[spent.pop(alike[0]).memory]
            elif fitting and result.memory in recorder.made:
                placed[result.memory] = free.pop(fitting[-1])
        free += [placed[memory] for memory in spent]
    return placed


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


def _bound(kernel: Any, args: Any, kwargs: dict[str, Any], results: list[Any]) -> Iterator[partial[Any]]:
    if not isinstance(kernel, torch._ops.OpOverload):
        yield partial(kernel, *(tensor.numpy() for tensor in args))
    elif kernel.overloadpacket.__name__ in _BOUND_IN_PYTHON and isinstance(args[0], Tensor):
        yield partial(
            getattr(torch, kernel.overloadpacket.__name__), *args, **kwargs, **dict(zip(["out"], results, strict=False))
        )
    elif kernel.overloadpacket.__name__.removesuffix("_") in (*_BOUND_IN_PYTHON, "copy") and not results:
        yield partial(getattr(Tensor, kernel.overloadpacket.__name__), *args, **kwargs)
    elif kernel is aten.relu.default:
        yield partial(torch.clamp_min, args[0], 0, out=results[0])
    elif kernel in (aten.select_backward.default, aten.slice_backward.default):
        view = aten.select.int if kernel is aten.select_backward.default else aten.slice.Tensor
        yield partial(results[0].zero_)
        yield partial(view(results[0], *args[2:]).copy_, args[0])
    elif not results:
        yield partial(kernel._op, *args, **kwargs)
    elif kernel is aten.mkldnn_rnn_layer.default and results[-1] is not None and results[-1].numel():
        yield partial(_run_lstm, partial(kernel._op, *args, **kwargs), results)
    elif kernel in (aten.clone.default, aten._to_copy.default):
        yield partial(results[0].copy_, args[0])
    elif (form := _writing_form(kernel)) and all(result is not None for result in results):
        yield partial(form[0], *args, **kwargs, **dict(zip(form[1], results, strict=True)))
    elif "empty" not in kernel.__name__:
        yield partial(_run_and_copy, partial(kernel._op, *args, **kwargs), results)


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
