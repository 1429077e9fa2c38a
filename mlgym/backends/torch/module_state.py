"""All of a module's state: its tensors, and whatever has changed in its Python objects since it was built."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlgym.backends.torch.state.changes import Changes, apply_changes, changes_in
from mlgym.backends.torch.state.contents import BASELINE, same
from mlgym.backends.torch.state.encoding import LEFT_OUT, Unstorable, read_back, unstorable_in, written
from mlgym.backends.torch.state.graph import Graph, Node
from mlgym.core.errors import InputError

State = dict[str, Any]

HOW_TO_STORE = (
    "Keep it in tensors or plain data, make it in __init__ and leave it unchanged, "
    "or give its owner state_dict and load_state_dict (a module: get_extra_state and set_extra_state)."
)


class Baseline:
    """Some objects as they were built. A state is told against this, so it holds no code."""

    def __init__(self, roots: dict[str, Any], excluded: frozenset[int] = frozenset()) -> None:
        self.graph = Graph(roots, excluded=excluded)
        nodes = [node for node in self.graph.nodes if node.contents]
        self.tensors = [node for node in nodes if isinstance(node.value, Tensor) and not _is_buffer_table(node.parent)]
        self.with_state_dict = [node for node in nodes if _has_state_dict(node.kind)]
        storing = [node for node in nodes if _has_extra_state(node.kind)]
        self._store_themselves = tuple(f"{node.path}." for node in (*self.with_state_dict, *storing))

    def unstorable(self, state: State) -> list[Unstorable]:
        """What a file would lose. An object with `state_dict` or `get_extra_state` answers for its own attributes."""
        lost = [found for found in unstorable_in(state["changes"]) if not found.path.startswith(self._store_themselves)]
        return lost + unstorable_in(state["state_dicts"])


def require_storable(lost: list[Unstorable]) -> None:
    if changed := [found for found in lost if found.has_changed]:
        raise InputError(f"The job's state cannot be stored: {changed[0]}. {HOW_TO_STORE}")


def _is_buffer_table(node: Node | None) -> bool:
    return node is not None and node.label == "_buffers"


def _has_state_dict(kind: type) -> bool:
    is_torchs = issubclass(kind, nn.Module | torch.optim.Optimizer) or kind.__module__.startswith("torch.optim")
    return not is_torchs and hasattr(kind, "state_dict") and hasattr(kind, "load_state_dict")


def _has_extra_state(kind: type) -> bool:
    return issubclass(kind, nn.Module) and kind.get_extra_state is not nn.Module.get_extra_state


def mark_as_built(module: nn.Module) -> None:
    vars(module)[BASELINE] = Baseline({"network": module})


def baseline_of(module: nn.Module) -> Baseline:
    return vars(module)[BASELINE]


def map_tensors(value: Any, function: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(item, function) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_tensors(item, function) for item in value)
    return copy.copy(value) if isinstance(value, np.ndarray) else value


def copied(value: Any, device: torch.device | None = None) -> Any:
    return map_tensors(value, lambda tensor: tensor.detach().to(device, copy=True))


def tensors(module: nn.Module) -> State:
    """The `state_dict`, and the buffers that are left out of it, which may have been fitted all the same."""
    return dict(module.named_buffers(remove_duplicate=False)) | module.state_dict(keep_vars=True)


def snapshot(module: nn.Module, baseline: Baseline | None = None) -> State:
    """Its tensors are the module's own. Use `copied` to keep them."""
    baseline = baseline or baseline_of(module)
    weights, changes = tensors(module), changes_in(baseline.graph)
    named = set(map(id, weights.values()))
    return {
        "weights": weights,
        "tensors": {node.path: node.value for node in baseline.tensors if id(node.value) not in named},
        "changes": {} if _only_replaces_buffers(changes) else changes,
        "state_dicts": {
            n.path: written(baseline.graph, n.value.state_dict(), n.path) for n in baseline.with_state_dict
        },
    }


def _only_replaces_buffers(changes: Changes) -> bool:
    """As fitting does. `weights` tells all about that."""

    def is_plain_tensor(item: Any) -> bool:
        return isinstance(item, dict) and "tensor" in item.get("new", ()) and not item["new"]["attributes"]

    return all(
        path.endswith("._buffers")
        and all(key == {"as_before": None} for key in change["items"][::2])
        and all(item == {"as_before": None} or is_plain_tensor(item) for item in change["items"][1::2])
        for path, change in changes.items()
    )


@torch.no_grad()
def restore(
    module: nn.Module, state: State, device: torch.device | None = None, baseline: Baseline | None = None
) -> None:
    baseline = baseline or baseline_of(module)
    apply_changes(baseline.graph, state.get("changes", {}), device)
    for name, value in state.get("attributes", {}).items():  # format 1 has these in place of all but `weights`
        setattr(*locate(module, name), copied(value, device))
    for node in baseline.tensors if state.get("tensors") else ():
        if node.path in state["tensors"]:
            _take_values(node.value, state["tensors"][node.path])
    restore_weights(module, state["weights"], device)
    for node in baseline.with_state_dict:
        stored = state.get("state_dicts", {}).get(node.path, LEFT_OUT)
        if stored != LEFT_OUT:
            node.value.load_state_dict(read_back(baseline.graph, stored, device))


@torch.no_grad()
def restore_weights(module: nn.Module, weights: State, device: torch.device | None = None) -> None:
    present = dict(module.named_parameters(remove_duplicate=False)) | dict(module.named_buffers(remove_duplicate=False))
    others = {}
    for name, value in weights.items():
        old = present.get(name)
        if old is not None and (isinstance(old, nn.Parameter) or (old.shape, old.dtype) == (value.shape, value.dtype)):
            _take_values(old, value)
        elif old is not None or _is_buffer_slot(module, name):  # fitting may set a buffer, or give it another shape
            owner, attribute = locate(module, name)
            owner._buffers[attribute] = copied(value, device)
        else:
            others[name] = value
    if others:  # extra state, or what a module's own `state_dict` adds or renames
        unknown = module.load_state_dict(weights, strict=False).unexpected_keys
        if unknown := [name for name in unknown if name in others]:
            raise RuntimeError(f"The stored weights have `{unknown[0]}`, and the model has no place for it.")


def _is_buffer_slot(module: nn.Module, name: str) -> bool:
    owner, _, attribute = name.rpartition(".")
    return attribute in getattr(dict(module.named_modules(remove_duplicate=False)).get(owner), "_buffers", ())


def _take_values(tensor: Tensor, values: Tensor) -> None:
    if tensor.shape != values.shape or tensor.layout != torch.strided:
        tensor.data = values.detach().to(tensor.device, copy=True)
    elif 0 not in tensor.stride() or not same(tensor, values):  # an expanded tensor cannot be written to
        tensor.data.copy_(values)


def locate(module: nn.Module, name: str) -> tuple[nn.Module, str]:
    owner, _, attribute = name.rpartition(".")
    return module.get_submodule(owner), attribute
