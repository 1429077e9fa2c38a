"""Finds out whether a step's Python can be skipped, as it is when a recorded step is replayed.

It can when the user's code stores nothing, uses only torch and plain arithmetic, and all that it can reach stays as it
is. Whatever is in doubt counts against it, which costs speed and nothing else.
"""

import builtins
import dis
import sys
import sysconfig
import weakref
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache, partial
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import islice
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mlgym.core.garbage import collector_paused

Result = TypeVar("Result")

MOST_VALUES = 20_000  # they are gone through once an epoch

_STATELESS = {"torch", "mlgym", "math", "operator", "_operator", "itertools", "_functools", "abc", "typing"}
_SAFE_BUILTINS = "abs all any divmod isinstance len max min pow round sorted sum".split()  # noqa: SIM905
_STORES = {"STORE_ATTR", "STORE_GLOBAL", "DELETE_ATTR", "DELETE_GLOBAL", "IMPORT_NAME"}
# These read a tensor, or reach state, in ways that a recording does not see.
_UNSEEN = {"numpy", "tolist", "data_ptr", "untyped_storage", "tensor_split", "grad", "save", "load", "__dict__"}
_MODULE_STATE = frozenset(vars(nn.Module()))
_VALUES = (type(None), int, float, str, bytes, range, slice, np.number, Enum, torch.dtype, torch.device)


class _Unsteady(Exception):
    pass


@cache
def _origin(module: str) -> str:
    """`stateless`; `user` for Python code that can be read; `foreign` for the rest, such as `time` or numpy."""
    root, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
    if root in _STATELESS:
        return "stateless"
    standard = root in sys.stdlib_module_names and (not file or file.startswith(sysconfig.get_path("stdlib")))
    compiled = module not in sys.modules or file.endswith(tuple(EXTENSION_SUFFIXES))
    return "foreign" if standard or compiled or root == "numpy" else "user"


@cache
def _stores(code: CodeType) -> bool:
    return not _UNSEEN.isdisjoint(code.co_names) or any(
        step.opname in _STORES or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )


@cache
def _globals_read(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]


class Steadiness:
    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self._code: dict[CodeType, dict[str, Any]] = {}  # the user's that ran, with its globals
        self._held: dict[int, Any] = {}  # so that nothing new can take the identity of what was seen
        self._seen: list[Any] | None = None

    def watch(self, step: Callable[[], Result]) -> tuple[Result, bool]:
        """Also says whether the step was steady. What its code changes shows only from that code's second run on."""
        if sys.getprofile() or sys.gettrace():  # a debugger must get to its breakpoints
            return step(), False
        ran = {}

        def note(frame: FrameType, event: str, _: Any) -> None:
            if event == "call" and _origin(frame.f_globals.get("__name__", "")) == "user":
                ran[frame.f_code] = frame.f_globals

        with collector_paused():  # its callbacks and finalizers are no part of the step
            sys.setprofile(note)
            try:
                result = step()
            finally:
                sys.setprofile(None)
        if self._seen and self.changed():
            return result, False
        if not self._seen or ran.keys() - self._code.keys():
            self._code |= ran
            self._seen = self._state(self._held)
        return result, self._seen is not None

    def changed(self) -> bool:
        """Whether anything that the step can reach is another than it was, apart from the contents of tensors."""
        return self._state({}) != self._seen

    def _state(self, visited: dict[int, Any]) -> list[Any] | None:
        if any(map(_stores, self._code)):
            return None
        names = {name for code in self._code for name in code.co_names} | {code.co_name for code in self._code}
        read = [
            scope.get(name, vars(builtins).get(name))
            for code, scope in self._code.items()
            for name in _globals_read(code)
        ]
        try:
            state = list(islice(_reachable([self.network, *read], names, visited), MOST_VALUES))
        except Exception:  # any object of the user's may be among them
            return None
        # Code that came another way, such as an optimizer or a hook on a tensor, has state that was not looked at.
        known = {value.__code__ for value in visited.values() if isinstance(value, FunctionType)}
        known |= {inner for code in self._code for inner in code.co_consts if isinstance(inner, CodeType)}
        return state if known >= self._code.keys() and len(state) < MOST_VALUES else None


def _reachable(value: Any, names: set[str], visited: dict[int, Any]) -> Iterator[Any]:
    """Plain values, and the identity of all else, following only the attributes that the code names."""
    if isinstance(value, _VALUES):
        yield value
    elif isinstance(value, Tensor):
        visited[id(value)] = value
        yield id(value), value.requires_grad, value.data_ptr() if value.layout == torch.strided else None
    elif isinstance(value, dict | list | tuple | set | frozenset):
        yield len(value)
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _reachable(item, names, visited)
    elif id(value) not in visited:
        visited[id(value)] = value
        yield id(value)
        for part in _parts(value, names):
            yield from _reachable(part, names, visited)


def _parts(value: Any, names: set[str]) -> list[Any]:
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, weakref.ref):  # torch's recurrent layers have them
        return [value()]
    is_code = isinstance(value, type | FunctionType | BuiltinFunctionType | ModuleType)
    home = value.__name__ if isinstance(value, ModuleType) else (value if is_code else type(value)).__module__ or ""
    if home == "builtins" and is_code and (isinstance(value, type) or value.__name__ in _SAFE_BUILTINS):
        return []
    own, origin = getattr(value, "__dict__", None), _origin(home)
    named = [item for name, item in (own or {}).items() if name in names]
    if isinstance(value, nn.Module):  # torch's code reads its own attributes, also in a user's subclass
        read = [
            item
            for name, item in vars(value).items()
            if origin == "stateless" or name in _MODULE_STATE or isinstance(item, (*_VALUES, Tensor))
        ]
        return [*named, *read, type(value)]
    if isinstance(value, FunctionType) and origin != "foreign":
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        if origin == "user":
            return [*named, *cells, value.__defaults__, value.__kwdefaults__]
        return [cell for cell in cells if isinstance(cell, FunctionType)]  # as `no_grad` wraps the user's function
    if origin == "stateless" and (is_code or home.startswith("mlgym.")):
        return []
    if origin != "user" or own is None:
        raise _Unsteady
    return [*named, *(value.__bases__ if isinstance(value, type) else () if is_code else [type(value)])]
