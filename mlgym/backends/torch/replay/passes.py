"""Takes work out of a recording, without changing a bit of what it gives."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tag

from mlgym.backends.torch.replay.recording import Call, Recorder, View

_READ_ONLY_SHAPES = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
_MOVE_VALUES = {"cat", "clone", "copy_", "stack", "matmul"}


def simplify(recorder: Recorder, outputs: set[int]) -> dict[int, torch.UntypedStorage]:
    """Rewrites the recorder's calls. Gives the memory to use in place of each that was recorded."""
    constants = _fold_constants(recorder)
    _drop_unused(recorder, outputs)
    _multiply_in_place_of_copies(recorder, outputs)
    return _share_memory(recorder, constants | outputs)


def _fold_constants(recorder: Recorder) -> set[int]:
    """Drops the calls that give the same each time. Their memory still holds that, and is returned."""
    written = {view.memory for call in recorder.calls for view in call.written()}
    constants: set[int] = set()
    calls = []
    for call in recorder.calls:
        made = {view.memory for view in call.made()}
        inputs = {view.memory for view in call.views()} if made and call.name not in _READ_ONLY_SHAPES else set()
        if made and inputs <= constants and not made & written:
            constants |= made
        else:
            calls.append(call)
    recorder.calls = calls
    return constants


def _drop_unused(recorder: Recorder, outputs: set[int]) -> None:
    """Such as the last states of a recurrent layer. Kernels that check their arguments stay, since they may raise."""
    needed, calls = outputs | (recorder.memories.keys() - recorder.made), []
    for call in reversed(recorder.calls):
        only_computes = call.name in _MOVE_VALUES or _has_tag(call, Tag.pointwise) or _has_tag(call, Tag.reduction)
        if not only_computes or any(view.memory in needed for view in (*call.made(), *call.written())):
            needed.update(view.memory for view in call.views())
            calls.append(call)
    recorder.calls = calls[::-1]


def _multiply_in_place_of_copies(recorder: Recorder, outputs: set[int]) -> None:
    """A product that is only copied elsewhere, as a weight's gradient is into its stack's buffer, is written there."""
    users: dict[int, list[Call]] = defaultdict(list)
    for call in recorder.calls:
        for memory in {view.memory for view in call.views()}:
            users[memory].append(call)
    dropped = set()
    for memory in users.keys() - recorder.made:
        copies = users[memory]
        is_only_filled = all(call.name == "copy_" and call.args[1].memory != memory for call in copies)
        if not is_only_filled or len({call.args[0].offset for call in copies}) < len(copies):
            continue
        for copy in copies:
            target, source = copy.args[:2]
            product, *others = users[source.memory]
            is_only_copied = product.kernel is np.matmul and others == [copy] and source.memory not in outputs
            if is_only_copied and source.memory in recorder.made and (out := _moved(product.args[-1], source, target)):
                product.args = [*product.args[:-1], out]
                dropped.add(id(copy))
    recorder.calls = [call for call in recorder.calls if id(call) not in dropped]


def _moved(view: View, source: View, target: View) -> View | None:
    """`view`, which has the values of `source`, within `target`. None unless only the first axis' stride differs."""
    is_alike = (source.dtype, source.shape, source.stride[1:]) == (target.dtype, target.shape, target.stride[1:])
    axes, same_axes = (list(zip(v.shape, v.stride, strict=True)) for v in (view, source))
    is_same = (view.memory, view.offset, axes[:1]) == (source.memory, source.offset, same_axes[:1])
    if not is_alike or not is_same or len(axes) < 3 or sorted(axes) != sorted(same_axes):
        return None
    return View(target.memory, view.dtype, view.shape, (target.stride[0], *view.stride[1:]), target.offset)


def _share_memory(recorder: Recorder, kept: set[int]) -> dict[int, torch.UntypedStorage]:
    """Results take the memory of those that are no longer needed, which is still in the cache."""
    used = [(call, call.views(), call.made()) for call in recorder.calls]
    last_use = {view.memory: index for index, (_, views, results) in enumerate(used) for view in [*views, *results]}
    placed, free, passing = dict(recorder.memories), list[torch.UntypedStorage](), recorder.made - kept
    for index, (call, views, results) in enumerate(used):
        spent = {v.memory: v for v in [*views, *results] if last_use[v.memory] == index and v.memory in passing}
        for result in results:
            alike = [
                memory
                for memory, view in spent.items()
                if view[1:] == result[1:] and {other for other in views if other.memory == memory} == {view}
            ]
            size = placed[result.memory].nbytes()
            fitting = [position for position, memory in enumerate(free) if size <= memory.nbytes() <= 2 * size]
            if alike and len(results) == 1 and _has_tag(call, Tag.pointwise):
                placed[result.memory] = placed[spent.pop(alike[0]).memory]
            elif fitting and result.memory in recorder.made:
                placed[result.memory] = free.pop(fitting[-1])
        free += [placed[memory] for memory in spent]
    return placed


def _has_tag(call: Call, tag: Tag) -> bool:
    return tag in getattr(call.kernel, "tags", ())
