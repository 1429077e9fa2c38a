"""Records the kernels that a function runs on a CPU, and runs them again on fixed buffers.

It is to a CPU what a CUDA graph is to a GPU. Modules, `vmap`, autograd, views and allocation fall away, which in a
small step take most of the time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tag, Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten

MOST_BYTES = 256 << 20  # of all that a step computes; in a larger one, Python's share is too small to matter
BYTES_PER_KERNEL = 100_000  # copying these takes as long as the Python around one kernel

# With the pointwise kernels and the reductions, those that draw nothing and whose shapes do not depend on values. Among
# those left out is `lift_fresh`, since `torch.tensor([a, b])` reads other tensors unseen.
_KERNELS = """
    mm bmm addmm baddbmm mv addmv dot _linear_pointwise convolution convolution_backward
    _softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data log_sigmoid_forward
    native_batch_norm native_layer_norm native_group_norm _scaled_dot_product_flash_attention_for_cpu
    max_pool2d_with_indices avg_pool2d _adaptive_avg_pool2d adaptive_max_pool2d upsample_nearest2d constant_pad_nd
    nll_loss_forward mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits
    cat stack gather scatter scatter_add index index_put index_select index_add embedding embedding_dense
    select slice cumsum flip roll repeat tril triu diagonal unfold sort topk masked_fill where floor_divide
    gelu elu silu softplus leaky_relu hardtanh hardswish hardsigmoid mish glu log_sigmoid threshold _prelu_kernel
    copy _to_copy clone fill zero zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full
    scalar_tensor arange eye empty empty_like new_empty empty_strided new_empty_strided
""".split()  # noqa: SIM905


class Unrecordable(Exception):
    pass


@dataclass(frozen=True)
class _View:
    """Where a tensor lay when a kernel used it."""

    memory: int
    dtype: torch.dtype
    shape: torch.Size
    stride: tuple[int, ...]
    offset: int


@dataclass(frozen=True)
class _Call:
    kernel: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    results: Sequence[_View | None] = ()  # the new tensors; without any, it works in place

    def views(self) -> list[_View]:
        return [leaf for leaf in tree_leaves([self.args, self.kwargs]) if isinstance(leaf, _View)]


def with_numpy(function: Callable[..., Any], *tensors: Tensor) -> None:
    """Call a numpy function that writes into its last argument. A recording would not see it otherwise."""
    if isinstance(recorder := _get_current_dispatch_mode(), _Recorder):
        recorder.calls += [] if recorder.refusal else [_Call(function, list(map(recorder.view, tensors)), {})]
    with np.errstate(all="ignore"):
        function(*(tensor.detach().numpy() for tensor in tensors))


@cache
def _is_recordable(kernel: Any) -> bool:
    name, tags = kernel.overloadpacket.__name__.removesuffix("_backward").removesuffix("_"), set(kernel.tags)
    is_view = kernel.is_view or name in ("_unsafe_view", "unsafe_split", "squeeze", "unsqueeze", "t", "transpose")
    is_plain = bool(tags & {Tag.pointwise, Tag.reduction}) and Tag.nondeterministic_seeded not in tags
    return name in _KERNELS or is_plain or (is_view and name != "lift_fresh")


class _Recorder(TorchDispatchMode):
    """It lets the function run to its end even when it cannot be recorded, since the user's code may tidy up there."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []
        self.memories: dict[int, torch.UntypedStorage] = {}  # held, so that no address comes twice
        self.made: set[int] = set()
        self.older: dict[int, tuple[Tensor, Tensor]] = {}  # all other memory that it used, and what that held before
        self.bytes = 0
        self.refusal: str | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it, for over a second

    def view(self, tensor: Tensor) -> _View:
        memory = tensor.untyped_storage()
        self.memories[memory.data_ptr()] = memory
        return _View(memory.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), int(tensor.storage_offset()))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = [leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, Tensor)]
        masked = func is aten.index.Tensor and any(index.element_size() == 1 for index in given[1:])
        if not _is_recordable(func) or masked or not all(map(_is_dense, given)) or self.bytes > MOST_BYTES:
            self.refusal = self.refusal or str(func)
        if not self.refusal or func._schema.is_mutable or "batch_norm" in func.__name__:  # which writes undeclared
            self._keep_older([tensor.untyped_storage() for tensor in given if _is_dense(tensor)])
        if self.refusal:
            return func(*args, **kwargs)
        call = _Call(func, *tree_map_only(Tensor, self.view, (args, kwargs)))
        result = func(*args, **kwargs)
        self._note(call, tree_leaves(result))
        return result

    def _keep_older(self, memories: list[torch.UntypedStorage]) -> None:
        for memory in memories:
            if memory.data_ptr() not in self.made and memory.data_ptr() not in self.older:
                content = torch.empty(0, dtype=torch.uint8).set_(memory)
                self.older[memory.data_ptr()] = content, content.clone()

    def _note(self, call: _Call, outputs: list[Any]) -> None:
        if not all(output is None or _is_dense(output) for output in outputs):
            self.refusal = str(call.kernel)
            return
        results = [None if output is None else self.view(output) for output in outputs]
        read = {view.memory for view in call.views()}
        if new := {view.memory for view in results if view and view.memory and view.memory not in read}:
            self.made |= new
            self.bytes += sum(self.memories[memory].nbytes() for memory in new)
            self.calls.append(replace(call, results=results))
        elif call.kernel._schema.is_mutable and Tag.inplace_view not in call.kernel.tags:
            self.calls.append(call)


def _is_dense(value: Any) -> bool:
    plain = type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided and not value.is_nested
    return plain and not value.is_complex() and not value._is_zerotensor()


def bits(tensors: list[Tensor | None]) -> list[bytes | None]:
    return [None if t is None else t.detach().flatten().clone().view(torch.uint8).numpy().tobytes() for t in tensors]


class Tape:
    """`function`'s kernels. It runs once while they are recorded, and what that does to any tensor is undone."""

    def __init__(self, function: Callable[[], Sequence[Tensor | None]]) -> None:
        recorder = _Recorder()
        try:
            with recorder:
                results = function()
        finally:
            for content, before in recorder.older.values():
                content.copy_(before)
        if recorder.refusal:
            raise Unrecordable(recorder.refusal)
        self.older = [content for content, _ in recorder.older.values()]  # as bytes
        outputs = [None if tensor is None else recorder.view(tensor) for tensor in results]
        memories = _share_memory(recorder, {view.memory for view in outputs if view})

        def tensor(view: _View) -> Tensor:
            return torch.empty(0, dtype=view.dtype).set_(memories[view.memory], view.offset, view.shape, view.stride)

        self.outputs = tree_map_only(_View, tensor, outputs)
        self._steps = [
            step
            for call in recorder.calls
            for step in _bound(call.kernel, *tree_map_only(_View, tensor, (call.args, call.kwargs, call.results)))
        ]
        copied = [result for step in self._steps if step.func is _run_and_copy for result in step.args[1]]
        if sum(result.nbytes for result in copied if result is not None) > BYTES_PER_KERNEL * len(self._steps):
            raise Unrecordable("it would be no quicker")

    def replay(self) -> list[Tensor | None]:
        """The outputs hold until the next replay."""
        with torch.inference_mode(), np.errstate(all="ignore"):
            for step in self._steps:
                step()
        return self.outputs

    def rehearse(self) -> list[bytes | None]:
        """The bits of the outputs and of `older` after a replay, which is then undone."""
        before = [content.clone() for content in self.older]
        try:
            return bits([*self.replay(), *self.older])
        finally:
            for content, own in zip(self.older, before, strict=True):
                content.copy_(own)


def _share_memory(recorder: _Recorder, kept: set[int]) -> dict[int, torch.UntypedStorage]:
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
                and {own for own in views if own.memory == memory} == {view}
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
        if outs and [(own.name, own.type) for own in form._schema.arguments if not own.is_out] == wanted:
            return None if Tag.generated in form.tags else (form._op, outs)
    return None


def _bound(kernel: Any, args: Any, kwargs: dict[str, Any], results: list[Any]) -> Iterator[partial[Any]]:
    if not isinstance(kernel, torch._ops.OpOverload):
        yield partial(kernel, *(tensor.numpy() for tensor in args))
    elif not results:
        yield partial(kernel._op, *args, **kwargs)
    elif kernel in (aten.clone.default, aten._to_copy.default):
        yield partial(results[0].copy_, args[0])
    elif (form := _writing_form(kernel)) and all(result is not None for result in results):
        yield partial(form[0], *args, **kwargs, **dict(zip(form[1], results, strict=True)))
    elif "empty" not in kernel.__name__:
        yield partial(_run_and_copy, partial(kernel._op, *args, **kwargs), results)


def _run_and_copy(kernel: Callable[[], Any], results: list[Tensor | None]) -> None:
    found = kernel()
    for result, tensor in zip(results, [found] if isinstance(found, Tensor) else found, strict=True):
        if result is not None:
            result.copy_(tensor)
