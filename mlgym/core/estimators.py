"""Tells a scikit-learn estimator from a torch model, before either is built."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, ModuleType
from typing import Any

_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")


def is_estimator(value: Any) -> bool:
    """For a class or an object."""
    return hasattr(value, "fit") and hasattr(value, "get_params") and not _is_torch(value)


def is_from_library(factory: Callable[..., Any]) -> bool:
    return _package(factory.func if isinstance(factory, partial) else factory) in _LIBRARIES


def makes_estimator(factory: Callable[..., Any]) -> bool:
    """A function is judged by its return annotation, or else by whether its code uses estimators and no torch."""
    if isinstance(factory, partial):
        return makes_estimator(factory.func)
    function = inspect.unwrap(factory)
    if not inspect.isfunction(function):
        return is_estimator(function)
    returned = function.__annotations__.get("return")
    returned = function.__globals__.get(returned) if isinstance(returned, str) else returned
    if _is_torch(returned) or is_estimator(returned):
        return is_estimator(returned)
    used = list(_used_by(function, {function}))
    has_estimator = any(is_estimator(value) or _package(value) in _LIBRARIES for value in used)
    return has_estimator and not any(_is_torch(value) or _package(value) == "torch" for value in used)


def _used_by(function: Any, seen: set[Any]) -> Iterator[Any]:
    """The values that a function and its helpers name. What it imports itself is given by name."""
    closure = inspect.getclosurevars(function).nonlocals
    for name in _names(function.__code__):
        value = closure.get(name, function.__globals__.get(name, name))
        for item in value.values() if isinstance(value, dict) else [value]:
            yield item
            if inspect.isfunction(item) and item.__globals__ is function.__globals__ and item not in seen:
                seen.add(item)
                yield from _used_by(item, seen)


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *code.co_freevars, *inner]


def _package(value: Any) -> str:
    if isinstance(value, str):
        return value.partition(".")[0]
    return str(value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")).partition(".")[0]


def _is_torch(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return any(base.__module__.startswith("torch.") for base in kind.__mro__)
