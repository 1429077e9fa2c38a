"""Reads and writes what one Python object holds, whatever its type."""

import os
import pickle
import random
import sys
import threading
import weakref
from argparse import Namespace
from array import array
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache, partial
from io import IOBase
from itertools import chain
from pathlib import PurePath
from queue import Queue
from types import CellType, FunctionType, GeneratorType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

Result = TypeVar("Result")

ATOMS = (
    *(type(None), int, float, complex, str, bytes, range, slice, Enum, PurePath),
    *(Fraction, Decimal, date, timedelta),
    *(np.generic, np.dtype, torch.dtype, torch.device, torch.Size),
)
"""Values that cannot change, and so are compared by equality."""

MODULE_TABLES = {name: type(value) for name, value in vars(nn.Module()).items() if isinstance(value, dict | set)}
TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
BASELINE = "_mlgym_baseline"  # where a module keeps the record of how it was built

_MODULE_FLAGS = {"training", BASELINE}
# These hold data, or talk to the outside. Their insides change by themselves, and are no part of a model.
_CLOSED_PACKAGES = {
    *sys.stdlib_module_names,
    *("datastack", "mlgym", "numpy", "pandas", "pyarrow", "matplotlib", "_pytest"),
    *("loguru", "mlflow", "rich", "tensorboard", "tensorboardX", "tqdm", "wandb"),
}


def cached_by_type(function: Callable[[type], Result]) -> Callable[[type], Result]:
    """Within a limit, since some classes are made anew for each job."""
    return lru_cache(1024)(function)


class Contents(NamedTuple):
    attributes: dict[str, Any]
    items: list[Any]  # a dict's keys and values alternate
    state: Any = None  # a copy of what is no Python object: an array's values, or a random generator's position

    def children(self) -> list[tuple[str | int, Any]]:
        return [*self.attributes.items(), *enumerate(self.items)]


@dataclass(frozen=True, eq=False)
class Variable:
    """A global variable, as an object that holds its value."""

    scope: dict[str, Any]
    name: str


@dataclass(frozen=True)
class Access:
    """How the objects of one type are read and written. `read` is None for those that are not looked into."""

    read: Callable[[Any], Contents] | None
    write_items: Callable[[Any, list[Any]], Any] | None = None
    write_state: Callable[[Any, Any], Any] | None = None


UNKNOWN_POSITION = object()
"""The state of an iterator, which cannot be read. It equals nothing, so an iterator always counts as changed."""


def same(first: Any, second: Any) -> bool:
    """Equality of nested plain data, with tensors and arrays by value, and NaN equal to itself."""
    if first is second:
        return first is not UNKNOWN_POSITION
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        first, second = first.detach().to_dense().cpu(), second.detach().to_dense().cpu()
        return first.shape == second.shape and bool(((first == second) | (first.isnan() & second.isnan())).all())
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.shape == second.shape and first.tobytes() == second.tobytes()
    if isinstance(first, dict) and isinstance(second, dict):
        return same(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return identical(first, second)


def identical(first: Any, second: Any) -> bool:
    """The same object, or equal atoms."""
    if first is second:
        return True
    if type(first) is not type(second) or not isinstance(first, ATOMS):
        return False
    return bool(first == second or (first != first and second != second))


def _attributes(value: Any) -> dict[str, Any]:
    slots = {name: getattr(value, name) for name in _slots(type(value)) if hasattr(value, name)}
    return getattr(value, "__dict__", {}) | slots


@cached_by_type
def _slots(kind: type) -> list[str]:
    declaring = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    names = [name for base in declaring for name, slot in vars(base).items() if isinstance(slot, MemberDescriptorType)]
    return names + ["default_factory"] * issubclass(kind, defaultdict)


def _read_module(module: nn.Module) -> Contents:
    """Most of a module's tables of hooks are empty. Leaving those out makes a walk three times as quick."""
    attributes = {
        name: value
        for name, value in vars(module).items()
        if (value if name in MODULE_TABLES else name not in _MODULE_FLAGS)
    }
    return Contents(attributes, [])


def _read_tensor(tensor: Tensor) -> Contents:
    attributes = vars(tensor) | {name: hooks for name in TENSOR_HOOKS if (hooks := getattr(tensor, name))}
    if isinstance(tensor, nn.Parameter):
        attributes["requires_grad"] = tensor.requires_grad
    return Contents(attributes, [])


def _read_function(function: FunctionType) -> Contents:
    cells = function.__closure__ or ()
    return Contents(dict(vars(function)), [function.__defaults__, function.__kwdefaults__, *cells])


def _read_class(kind: type) -> Contents:
    attributes = {name: value for name, value in vars(kind).items() if name[:2] != "__" or callable(value)}
    return Contents(attributes, list(kind.__bases__))


def _read_cell(cell: CellType) -> Contents:
    try:
        return Contents({}, [cell.cell_contents])
    except ValueError:  # the variable is not set yet
        return Contents({}, [])


def _read_array(values: np.ndarray) -> Contents:
    if values.dtype == object:
        return Contents({}, list(values.flat))
    return Contents({}, [], values.copy() if values.flags.writeable else None)


def _write_dict(value: dict[Any, Any], items: list[Any]) -> None:
    base = OrderedDict if isinstance(value, OrderedDict) else dict  # a subclass may do more than store
    base.clear(value)
    for key, item in zip(items[::2], items[1::2], strict=True):
        base.__setitem__(value, key, item)


def _refill(value: Any, items: list[Any]) -> None:
    value.clear()
    value.update(items) if isinstance(value, set) else value.extend(items)


def _write_variable(variable: Variable, items: list[Any]) -> None:
    if items:
        variable.scope[variable.name] = items[0]
    else:
        variable.scope.pop(variable.name, None)


def _read_variable(variable: Variable) -> Contents:
    return Contents({}, [variable.scope[variable.name]] if variable.name in variable.scope else [])


def _read_environment(_: Any) -> Contents:
    # Through `os.environ`, this would count as the job reading every variable.
    return Contents({os.fsdecode(name): os.fsdecode(text) for name, text in environment_table().items()}, [])


def environment_table() -> dict[bytes, bytes]:
    return os.environ._data  # type: ignore[attr-defined]


def _items(read: Callable[[Any], Any], write: Callable[[Any, list[Any]], Any] | None = None) -> Access:
    return Access(lambda value: Contents(_attributes(value), list(read(value))), write)


def _state(read: Callable[[Any], Any], write: Callable[[Any, Any], Any] | None = None) -> Access:
    return Access(lambda value: Contents({}, [], read(value)), write_state=write)


_CLOSED = Access(None)
_OBJECT = _items(lambda _: ())
_ACCESS: list[tuple[Any, Access]] = [
    (nn.Module, Access(_read_module)),
    (Tensor, Access(_read_tensor)),
    (dict, _items(lambda value: chain.from_iterable(dict.items(value)), _write_dict)),
    (list | deque | set, _items(iter, _refill)),
    (tuple | frozenset, _items(iter)),
    (FunctionType, Access(_read_function)),
    (type, Access(_read_class)),
    (CellType, Access(_read_cell, lambda cell, items: setattr(cell, "cell_contents", items[0]) if items else None)),
    (Variable, Access(_read_variable, _write_variable)),
    (type(os.environ), Access(_read_environment)),
    (MethodType, Access(lambda method: Contents({}, [method.__func__, method.__self__]))),
    (partial, _items(lambda bound: [bound.func, bound.args, bound.keywords])),
    (staticmethod | classmethod | type(lru_cache(id)), Access(lambda wrapper: Contents({}, [wrapper.__wrapped__]))),
    (property, _items(lambda field: [field.fget, field.fset])),
    (weakref.ref, _items(lambda reference: [reference()])),
    (np.ndarray, Access(_read_array, write_state=np.copyto)),
    (torch.Generator, _state(lambda rng: rng.get_state().numpy(), lambda rng, at: rng.set_state(torch.tensor(at)))),
    (
        np.random.Generator,
        _state(lambda rng: rng.bit_generator.state, lambda r, at: setattr(r.bit_generator, "state", at)),
    ),
    (np.random.RandomState, _state(lambda rng: rng.get_state(legacy=False), np.random.RandomState.set_state)),
    (random.SystemRandom | IOBase | ModuleType, _CLOSED),
    (random.Random, _state(random.Random.getstate, random.Random.setstate)),
    (GeneratorType, _state(lambda generator: UNKNOWN_POSITION if generator.gi_frame else "finished")),
    (bytearray | array, _state(bytes)),
    (Queue, Access(lambda queue: Contents({"queue": queue.queue}, []))),
    (SimpleNamespace | Namespace | threading.local | torch.optim.Optimizer, _OBJECT),
]


def is_frame(kind: type) -> bool:
    """Whether it is a table or a column of pandas, which need not be imported to tell."""
    return any(base.__name__ == "NDFrame" for base in kind.__mro__)


@cached_by_type
def access(kind: type) -> Access:
    if found := next((entry for types, entry in _ACCESS if issubclass(kind, types)), None):
        return found
    if is_frame(kind):  # a change is seen, but can be neither stored nor undone
        return _state(lambda frame: xxhash.xxh3_64_digest(pickle.dumps(frame)))
    module = str(kind.__module__)  # of a compiled metaclass, it is a descriptor
    package = module.partition(".")[0]
    has_attributes = any("__dict__" in vars(base) for base in kind.__mro__) or bool(_slots(kind))
    if not has_attributes:
        return _state(lambda _: UNKNOWN_POSITION) if issubclass(kind, Iterator) else _CLOSED
    is_open = module in ("collections", "mlgym.core.batch") or package not in _CLOSED_PACKAGES
    return _OBJECT if is_open and not module.startswith("torch.utils.tensorboard") else _CLOSED


def write(value: Any, contents: Contents) -> None:
    """Give an object these contents, in place. Raises TypeError for those that cannot be set, as an iterator's."""
    how = access(type(value))
    assert how.read
    now = how.read(value)
    for name in now.attributes.keys() - contents.attributes.keys():
        _remove_attribute(value, name)
    for name, item in contents.attributes.items():
        if name not in now.attributes or now.attributes[name] is not item:
            _set_attribute(value, name, item)
    if len(now.items) != len(contents.items) or not all(map(identical, now.items, contents.items)):
        if not how.write_items:
            raise TypeError(f"The items of a {type(value).__name__} cannot be set.")
        how.write_items(value, contents.items)
    if contents.state is not None and not same(now.state, contents.state):
        if not how.write_state:
            raise TypeError(f"The state of a {type(value).__name__} cannot be set.")
        how.write_state(value, contents.state)


def _set_attribute(value: Any, name: str, item: Any) -> None:
    if value is os.environ:
        os.environ[name] = item
    elif isinstance(value, type | Tensor):
        setattr(value, name, item)
    elif name in _slots(type(value)):
        object.__setattr__(value, name, item)
    else:
        vars(value)[name] = item


def _remove_attribute(value: Any, name: str) -> None:
    if value is os.environ:
        del os.environ[name]
    elif isinstance(value, nn.Module) and name in MODULE_TABLES:
        vars(value)[name] = MODULE_TABLES[name]()
    elif isinstance(value, Tensor) and name in TENSOR_HOOKS:
        getattr(value, name).clear()
    elif isinstance(value, type) or name in _slots(type(value)):
        delattr(value, name)
    else:
        del vars(value)[name]
