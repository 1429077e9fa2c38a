"""Watches a function run, for what it does that neither a recording nor the walk over its state would see."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, TypeVar

from mlgym.backends.torch.randomness import random_state
from mlgym.core.garbage import collector_paused

Result = TypeVar("Result")

_TRUSTED = ("torch", "mlgym")
_PURE_MODULES = {"torch", "math", "cmath", "operator", "_operator", "itertools", "_functools", "_abc", "_collections"}
_PURE_BUILTINS = {
    *("abs", "all", "any", "callable", "divmod", "format", "getattr", "hasattr", "hash", "id", "isinstance"),
    *("issubclass", "iter", "len", "max", "min", "next", "pow", "round", "setattr", "sorted", "sum", "vars"),
}
_PURE_TYPES = (
    str,
    bytes,
    int,
    float,
    tuple,
    list,
    dict,
    set,
    frozenset,
    type,
)  # the walk sees what their methods change
# These read a tensor's values or a generator's position without running a kernel.
_UNSEEN_READS = {"numpy", "tolist", "data_ptr", "untyped_storage", "tensor_split", "initial_seed", "seed", "get_state"}


@dataclass
class Observation:
    code: dict[CodeType, dict[str, Any]] = field(default_factory=dict)  # that ran, outside torch, with its globals
    obstacle: str | None = None  # why its Python must run each time


def observe(function: Callable[[], Result]) -> tuple[Result, Observation]:
    seen = Observation()
    if sys.getprofile() or sys.gettrace():  # a debugger must get to its breakpoints
        return function(), Observation(obstacle="a debugger or a profiler is at work")

    def note(frame: FrameType, event: str, called: Any) -> None:
        package = _acting_package(frame)
        if event == "call" and package not in _TRUSTED:
            seen.code[frame.f_code] = frame.f_globals
            if "grad" in frame.f_code.co_names:
                seen.obstacle = "it reads `.grad`"
        elif event == "c_call" and package != "mlgym" and not _is_pure(called, package in _TRUSTED):
            seen.obstacle = seen.obstacle or f"it calls `{called.__name__}`"

    before = random_state()
    with collector_paused():  # its callbacks and finalizers are no part of the step
        sys.setprofile(note)
        try:
            result = function()
        finally:
            sys.setprofile(None)
    if before != random_state():
        seen.obstacle = "it draws random numbers that are not keyed to its seed"
    return result, seen


def _acting_package(frame: FrameType) -> str:
    """Python's own library and numpy act for whoever has called them."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    is_helper = package in sys.stdlib_module_names or package == "numpy"
    return _acting_package(frame.f_back) if is_helper and frame.f_back else package


def _is_pure(called: Any, by_torch: bool) -> bool:
    if called.__name__ in _UNSEEN_READS:
        return False
    owner, module = called.__self__, called.__module__
    if by_torch or isinstance(owner, _PURE_TYPES):
        return True
    if module == "builtins":
        return called.__name__ in _PURE_BUILTINS
    home = module or next((k.__module__ for k in type(owner).__mro__ if k.__module__.startswith("torch")), "")
    return home.partition(".")[0] in _PURE_MODULES
