"""All of a module's state: its `state_dict`, and the plain attributes that changed after it was built."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

State = dict[str, Any]

_OWN = frozenset(vars(nn.Module()))
_AS_BUILT = "_attributes_as_built"


def attributes(module: nn.Module) -> State:
    """What the module and its children keep outside parameters and buffers, by dotted name."""
    return {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, child in module.named_modules()
        for name, value in vars(child).items()
        if name not in _OWN and name != _AS_BUILT
    }


def is_plain(value: Any) -> bool:
    """Whether a checkpoint can hold it."""
    if isinstance(value, dict):
        return all(map(is_plain, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return value is None or (isinstance(value, str | int | float | Tensor) and not isinstance(value, nn.Parameter))


def same(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor | np.ndarray) or isinstance(second, Tensor | np.ndarray):
        if isinstance(first, Tensor) != isinstance(second, Tensor) or np.shape(first) != np.shape(second):
            return False
        return torch.equal(first.cpu(), second.cpu()) if isinstance(first, Tensor) else np.array_equal(first, second)
    if isinstance(first, dict) and isinstance(second, dict):
        return same(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return first is second or bool(first == second)


def copied(value: Any, device: torch.device | None = None) -> Any:
    if isinstance(value, Tensor):
        return value.detach().to(device, copy=True)
    if isinstance(value, dict):
        return {key: copied(item, device) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(copied(item, device) for item in value)
    return copy.copy(value) if isinstance(value, np.ndarray) else value


def plain_attributes(module: nn.Module) -> State:
    return {name: value for name, value in attributes(module).items() if is_plain(value)}


def mark_as_built(module: nn.Module) -> None:
    vars(module)[_AS_BUILT] = copied(plain_attributes(module))


def tensors(module: nn.Module) -> State:
    """The `state_dict`, and the buffers that are left out of it, which may have been fitted all the same."""
    return dict(module.named_buffers(remove_duplicate=False)) | module.state_dict(keep_vars=True)


def snapshot(module: nn.Module) -> State:
    """Its tensors are the module's own. Use `copied` to keep them."""
    built, now = vars(module)[_AS_BUILT], plain_attributes(module)
    return {
        "weights": tensors(module),
        "attributes": {name: value for name, value in now.items() if name not in built or not same(value, built[name])},
    }


@torch.no_grad()
def restore(module: nn.Module, state: State, device: torch.device | None = None) -> None:
    for name, value in (vars(module)[_AS_BUILT] | state["attributes"]).items():
        owner, attribute = locate(module, name)
        if name in state["attributes"] or attribute not in vars(owner) or not same(vars(owner)[attribute], value):
            setattr(owner, attribute, copied(value, device))
    present = tensors(module)
    for name, value in state["weights"].items():
        old = present.get(name)
        if isinstance(value, Tensor) and not isinstance(old, nn.Parameter) and not name.endswith("_extra_state"):
            if isinstance(old, Tensor) and (old.shape, old.dtype) == (value.shape, value.dtype):
                old.copy_(value)
            else:  # fitting may give a buffer another shape or type, or be the first to set it
                owner, attribute = locate(module, name)
                owner.register_buffer(attribute, copied(value, device))
    loose = present.keys() - module.state_dict().keys()
    module.load_state_dict({name: value for name, value in state["weights"].items() if name not in loose})


def locate(module: nn.Module, name: str) -> tuple[nn.Module, str]:
    owner, _, attribute = name.rpartition(".")
    return module.get_submodule(owner), attribute
