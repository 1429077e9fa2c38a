"""Notes the kernels that a function runs and where their tensors lie, and undoes what they did."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tag, Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from mlgym.backends.torch.internals import unrecorded

aten = torch.ops.aten

MOST_BYTES = 256 << 20  # of all that a step computes; in a larger one, Python's share is too small to matter

# With the pointwise kernels and the reductions, those that draw nothing and whose shapes do not depend on values. Among
# those left out is `lift_fresh`, since `torch.tensor([a, b])` reads other tensors unseen.
_KERNELS = """
    mm bmm addmm baddbmm mv addmv dot vdot _linear_pointwise convolution convolution_backward
    _softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data log_sigmoid_forward
    native_batch_norm native_layer_norm native_group_norm _scaled_dot_product_flash_attention_for_cpu
    max_pool2d_with_indices avg_pool2d _adaptive_avg_pool2d adaptive_max_pool2d upsample_nearest2d constant_pad_nd
    nll_loss_forward nll_loss mse_loss smooth_l1_loss huber_loss
    binary_cross_entropy binary_cross_entropy_with_logits
    cat stack gather scatter scatter_add index index_put index_select index_add embedding embedding_dense
    select slice cumsum flip roll repeat tril triu diagonal unfold sort topk masked_fill where floor_divide
    gelu elu silu softplus leaky_relu hardtanh hardswish hardsigmoid mish glu log_sigmoid threshold _prelu_kernel
    copy _to_copy clone fill zero zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full
    mkldnn_rnn_layer _assert_async empty_permuted ge sum _fused_rms_norm adaptive_avg_pool2d
    _weight_norm_interface scalar_tensor arange eye empty empty_like new_empty empty_strided new_empty_strided
""".split()  # noqa: SIM905

# These only look at memory in another way. They are most of a step's calls, and leave nothing to record.
_VIEWS = {
    getattr(aten, name)
    for name in "alias as_strided detach expand permute select slice squeeze t transpose unbind unsqueeze view".split()  # noqa: SIM905
}
_READS_VALUES = {Tag.data_dependent_output, Tag.dynamic_output_shape}


class Unrecordable(Exception):
    pass


class View(NamedTuple):
    """Where a tensor lay when a kernel used it."""

    memory: int
    dtype: torch.dtype
    shape: torch.Size
    stride: tuple[int, ...]
    offset: int


@dataclass
class Call:
    kernel: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    results: Sequence[View | None] = ()  # the new tensors; without any, it works in place

    @property
    def name(self) -> str:
        return getattr(self.kernel, "overloadpacket", self.kernel).__name__

    def views(self) -> list[View]:
        return found_in([self.args, self.kwargs], View)

    def made(self) -> list[View]:
        return found_in(self.results, View)

    def written(self) -> list[View]:
        """The tensors that it changes in place."""
        if "batch_norm" in self.name:  # which does so undeclared
            return self.views()
        if not isinstance(self.kernel, torch._ops.OpOverload):
            return [self.args[-1]]
        given = [self.args[at] if at < len(self.args) else self.kwargs.get(name) for at, name in _written(self.kernel)]
        return found_in(given, View)


@cache
def _written(kernel: Any) -> list[tuple[int, str]]:
    """The position and the name of each argument that it writes to."""
    return [(at, a.name) for at, a in enumerate(kernel._schema.arguments) if a.alias_info and a.alias_info.is_write]


# torch's pytrees do what these two do, and would take most of the time of a recording.
def found_in(values: Any, kind: type) -> list[Any]:
    """All of one kind, among a kernel's arguments or results."""
    found = []
    for value in values.values() if type(values) is dict else values:
        if isinstance(value, kind):
            found.append(value)
        elif type(value) in (list, tuple, dict):
            found += found_in(value, kind)
    return found


def replaced_in(value: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([replaced_in(item, kind, function) for item in value])
    return {key: replaced_in(item, kind, function) for key, item in value.items()} if type(value) is dict else value


def with_numpy(function: Callable[..., Any], *tensors: Tensor) -> None:
    """Call a numpy function that writes into its last argument. A recording would not see it otherwise."""
    if isinstance(recorder := _get_current_dispatch_mode(), Recorder):
        with unrecorded():
            recorder.keep_older(tensors)
        recorder.calls += [] if recorder.refusal else [Call(function, list(map(recorder.view, tensors)), {})]
    with np.errstate(all="ignore"):
        function(*(tensor.detach().numpy() for tensor in tensors))


@cache
def _is_recordable(kernel: Any) -> bool:
    packet = kernel.overloadpacket
    name = packet.__name__.removesuffix("_backward").removesuffix("_")
    tags = set(kernel.tags).union(
        *(getattr(packet, form).tags for form in packet.overloads() if form in ("default", "Tensor", "Scalar"))
    )
    is_view = kernel.is_view or name in ("_unsafe_view", "unsafe_split", "squeeze", "unsqueeze", "t", "transpose")
    is_plain = bool(tags & {Tag.pointwise, Tag.reduction}) and Tag.nondeterministic_seeded not in tags
    return name in _KERNELS or is_plain or (is_view and name != "lift_fresh")


class Recorder(TorchDispatchMode):
    """It lets the function run to its end even when it cannot be recorded, since the user's code may tidy up there."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.memories: dict[int, torch.UntypedStorage] = {}  # held, so that no address comes twice
        self.made: set[int] = set()
        self.older: dict[int, tuple[Tensor, Tensor]] = {}  # all other memory that it used, and what that held before
        self.bytes = self.older_bytes = 0
        self.refusal: str | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it, for over a second

    def view(self, tensor: Tensor) -> View:
        memory = tensor.untyped_storage()
        self.memories[memory.data_ptr()] = memory
        return View(memory.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), int(tensor.storage_offset()))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.overloadpacket in _VIEWS and _is_dense(args[0]):
            return func(*args, **kwargs)
        given = found_in([args, kwargs], Tensor)
        masked = func is aten.index.Tensor and any(index.element_size() == 1 for index in given[1:])
        self.refusal = self.refusal or self._obstacle(func, given, masked)
        if not self.refusal or func._schema.is_mutable or "batch_norm" in func.__name__:  # which writes undeclared
            self.keep_older(given)
        if self.refusal:
            return func(*args, **kwargs)
        call = Call(func, *replaced_in((args, kwargs), Tensor, self.view))
        result = func(*args, **kwargs)
        self._note(call, result if isinstance(result, list | tuple) else [result])
        return result

    def _obstacle(self, kernel: Any, given: list[Tensor], masked: bool) -> str | None:
        name = kernel.overloadpacket.__name__
        if masked or (kernel is not aten.index.Tensor and not _READS_VALUES.isdisjoint(kernel.tags)):
            return "it reads a tensor's values into Python"
        if name == "lift_fresh" or not all(map(_is_dense, given)):
            return f"the kernel {name} is not known to be safe"
        return self.unsuited(kernel, given)

    def unsuited(self, kernel: Any, given: list[Tensor]) -> str | None:
        """What speaks against a tape."""
        if self.bytes > MOST_BYTES:
            return "a step of this size would gain nothing"
        if not _is_recordable(kernel) or not all(tensor.is_cpu for tensor in given):
            return f"the kernel {kernel.overloadpacket.__name__} is not known to be safe"
        return None

    def keep_older(self, tensors: Sequence[Tensor]) -> None:
        for memory in [tensor.untyped_storage() for tensor in tensors if _is_dense(tensor)]:
            if memory.data_ptr() not in self.made and memory.data_ptr() not in self.older:
                content = torch.empty(0, dtype=torch.uint8, device=memory.device).set_(memory)
                self.older[memory.data_ptr()] = content, content.clone()
                self.older_bytes += memory.nbytes()

    def _note(self, call: Call, outputs: Sequence[Any]) -> None:
        if not all(output is None or _is_dense(output) for output in outputs):
            self.refusal = f"the kernel {call.name} is not known to be safe"
            return
        results = [None if output is None else self.view(output) for output in outputs]
        read = {view.memory for view in call.views()}
        if new := {view.memory for view in results if view and view.memory and view.memory not in read}:
            self.made |= new
            self.bytes += sum(self.memories[memory].nbytes() for memory in new)
            self.calls.append(Call(call.kernel, call.args, call.kwargs, results))
        elif (
            call.kernel._schema.is_mutable or call.kernel.overloadpacket is aten._assert_async
        ) and Tag.inplace_view not in call.kernel.tags:
            self.calls.append(call)


class Recording:
    """A function's kernels, to be run again on the same memory. Making one leaves every tensor as it was."""

    older: list[Tensor]  # as bytes: the memory that the function uses, and did not make itself

    def __init__(self, function: Callable[[], Sequence[Any]]) -> None:
        raise NotImplementedError

    def replay(self) -> Sequence[Any]:
        """The outputs hold until the next replay."""
        raise NotImplementedError

    def run_and_undo(self, recorder: Recorder, function: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        try:
            with recorder:
                results = function()
        finally:
            for content, before in recorder.older.values():
                content.copy_(before)
        if recorder.refusal:
            raise Unrecordable(recorder.refusal)
        self.older = [content for content, _ in recorder.older.values()]
        return results

    @contextmanager
    def undone(self) -> Iterator[None]:
        before = [content.clone() for content in self.older]
        try:
            yield
        finally:
            for content, earlier in zip(self.older, before, strict=True):
                content.copy_(earlier)

    def rehearse(self) -> list[Any]:
        """The outcome of a replay, which is then undone."""
        with self.undone():
            return [_bits(value, copy=True) for value in (*self.replay(), *self.older)]

    def agrees(self, rehearsed: list[Any], results: Sequence[Any]) -> bool:
        """Whether the function, which has just given `results` in Python, had that outcome."""
        found = [_bits(value, copy=False) for value in (*results, *self.older)]
        return len(found) == len(rehearsed) and all(map(_are_equal, found, rehearsed))


def _bits(value: Any, copy: bool) -> Any:
    if not isinstance(value, Tensor):
        return value
    copy = copy or value.dtype != torch.uint8
    flat = value.detach().flatten()
    return (flat.clone(memory_format=torch.contiguous_format) if copy else flat).view(torch.uint8)


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return torch.equal(first, second) if first.is_cuda else np.array_equal(first.numpy(), second.numpy())
    return type(first) is type(second) and first == second


def _is_dense(value: Any) -> bool:
    plain = type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided and not value.is_nested
    return plain and not value.is_complex() and not value._is_zerotensor()
