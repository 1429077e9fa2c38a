"""Names for classes and functions in a stored state.

A run folder may come from anyone. So a name leads only to the user's code that is loaded already, to a module's class,
or into a few libraries of mathematics. A class that is found so is never called.
"""

import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from importlib import import_module
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import torch
import xxhash
from torch import nn

from mlgym.backends.torch.state.graph import Graph, is_users_code
from mlgym.core.batch import Batch
from mlgym.core.registry import components

_LIBRARIES = ("torch.nn.", "torch.distributions.", "torch.optim.", "sklearn.")  # of classes
_KNOWN = {
    f"{value.__module__}:{value.__qualname__}": value
    for value in (
        *(object, bool, int, float, str, list, tuple, dict, set, frozenset),
        *(Counter, OrderedDict, defaultdict, deque, SimpleNamespace, Batch),
    )
}
_FUNCTIONS = {"torch": torch._C._VariableFunctions, "functional": nn.functional}


def name_of(value: Any) -> str | None:
    """None if no name would lead back to this class or function."""
    short = getattr(value, "__name__", "")
    candidates = [f"{home}:{short}" for home in _FUNCTIONS]
    candidates.append(f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', '')}")
    return next((name for name in candidates if find(name) is value), None)


def find(name: str) -> Any:
    module, _, qualified = name.partition(":")
    if name in _KNOWN:
        return _KNOWN[name]
    if module in _FUNCTIONS:
        found = getattr(torch if module == "torch" else nn.functional, qualified, None)
        is_listed = hasattr(_FUNCTIONS[module], qualified) and qualified != "from_file" and qualified[:1] != "_"
        return found if is_listed and str(getattr(found, "__module__", "")).startswith("torch") else None
    found = None
    with suppress(AttributeError, ImportError, KeyError):
        in_library = module.startswith(_LIBRARIES) and "__main__" not in module
        found = reduce(getattr, qualified.split("."), import_module(module) if in_library else sys.modules[module])
    if (getattr(found, "__module__", None), getattr(found, "__qualname__", None)) == (module, qualified):
        is_class = isinstance(found, type)
        if is_users_code(module) or (is_class and (module.startswith(_LIBRARIES) or issubclass(found, nn.Module))):  # type: ignore[arg-type]
            return found
    return _users_definitions().get(name)


def code_name(code: CodeType) -> str:
    """Lambdas share their name, so a digest of what the code does tells them apart."""
    constants = [code_name(value) if isinstance(value, CodeType) else value for value in code.co_consts]
    described = repr([code.co_names, code.co_freevars, [c for c in constants if not isinstance(c, frozenset)]])
    return f"{code.co_qualname}#{xxhash.xxh3_64_hexdigest(code.co_code + described.encode())}"


def find_code(name: str) -> tuple[CodeType, dict[str, Any]] | None:
    """The code of a function that the user's code makes as it runs, and its globals."""
    return _users_definitions().get(name)


def _users_definitions() -> dict[str, Any]:
    return _definitions(tuple(c.factory for c in components().values() if is_users_code(c.factory.__module__)))


@lru_cache(1)
def _definitions(factories: tuple[Any, ...]) -> dict[str, Any]:
    graph = Graph({str(index): factory for index, factory in enumerate(factories)}, follow_code=True)
    found: dict[str, Any] = {}
    for value in graph.of_type(type | FunctionType):
        if is_users_code(value.__module__):
            found[f"{value.__module__}:{value.__qualname__}"] = value
            if isinstance(value, FunctionType):
                found |= {code_name(code): (code, value.__globals__) for code in _nested(value.__code__)}
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _nested(inner)
