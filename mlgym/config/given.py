"""Makes components of the classes, functions and objects that a config holds, and finds them again later."""

import copy
import inspect
import re
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from mlgym.config.user_code.sources import is_users_module
from mlgym.config.user_code.walk import Walk
from mlgym.core.errors import InputError
from mlgym.core.estimators import is_estimator
from mlgym.core.given import Given
from mlgym.core.job_config import digest
from mlgym.core.registry import Component, components, written_at

GIVEN = "given"  # the trait of such a component: its class or function, or None for any other object

_OBJECTS = "objects in a config"  # in place of a module, so that their factories count as the user's
_TRAITS = ("default_loss", "default_sampler", "higher_is_better", "every", "monitors", "keeps_last_state")

_by_run: dict[str, list[Component]] = {}  # a later config may give the same names to other objects


def is_definition(value: Any) -> bool:
    return inspect.isclass(value) or inspect.isfunction(value) or inspect.isbuiltin(value)


def registered_name(value: Any, kind: str) -> str | None:
    """Of a class or function that is a component already. torch's optimizers and schedulers are."""
    of_kind = [found for found in components().values() if found.kind == kind and GIVEN not in found.traits]
    if inspect.isclass(value) and value.__module__.startswith("torch.optim"):
        return next((c.variant for c in of_kind if c.variant.replace("_", "") == value.__name__.lower()), None)
    return next((found.variant for found in of_kind if found.factory is value), None)


class Registrar:
    """For one config. A name follows from the object's class or function, so running a cell again gives the same."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}  # by key

    def add(self, kind: str, value: Any, name: str | None = None, **traits: Any) -> str:
        """Gives the variant."""
        if known := next((key for key, other in self._objects.items() if other is value and _kind(key) == kind), None):
            return components()[known].variant
        stem = re.sub(r"\W", "", name or (value if is_definition(value) else type(value)).__name__)
        variant, number = stem, 1
        while self._is_taken(f"{kind}/{variant}"):
            number += 1
            variant = f"{stem}_{number}"
        self._objects[f"{kind}/{variant}"] = value
        _put(kind, variant, value, traits)
        return variant

    def _is_taken(self, key: str) -> bool:
        return key in self._objects or (key in components() and GIVEN not in components()[key].traits)


def _kind(key: str) -> str:
    return key.partition("/")[0]


def _put(kind: str, variant: str, value: Any, traits: Mapping[str, Any]) -> None:
    """The kind `object` is for a setting's value, which is passed on and not called."""
    traits = {**traits, GIVEN: value if is_definition(value) else None}
    if is_definition(value) and kind != "object":
        factory = value
    else:
        factory = _rows_of(value, traits.get("unwrapped", True)) if isinstance(value, Given) else _copies_of(value)
        factory.__module__ = _OBJECTS
        traits = {name: getattr(value, name) for name in _TRAITS if hasattr(value, name)} | traits
        traits |= {"backend": "estimator" if is_estimator(value) else "torch"} if kind == "model" else {}
    components()[f"{kind}/{variant}"] = Component(
        kind, variant, factory, dict(sorted(traits.items())), written_at(factory)
    )


def _rows_of(given: Given, unwrapped: bool) -> Callable[[], Any]:
    return lambda: given.value if unwrapped else given


def _copies_of(value: Any) -> Callable[[], Any]:
    """Each job gets its own, of the object as it is now."""
    try:
        original = copy.deepcopy(value)
    except Exception as error:
        raise InputError(
            f"Each job needs a copy of the {type(value).__name__} in the config, and it cannot be copied ({error}). "
            "Give a class that makes it."
        ) from None
    return lambda: copy.deepcopy(original)


def remember_given(run: str, used: Collection[Component]) -> None:
    _by_run[run] = [component for component in used if GIVEN in component.traits]


def put_back_given(run: str) -> None:
    """Lets the names mean again what they did when this process last launched the run."""
    components().update({component.key: component for component in _by_run.get(run, ())})


def describe_given(used: Collection[Component]) -> dict[str, Any]:
    """What a run records in order to find the classes and functions among these again."""
    return {
        component.key: {
            "name": f"{definition.__module__}:{definition.__qualname__}",
            "traits": _plain(component.traits),
            "code": _code_digest(component),
        }
        for component in used
        if (definition := component.traits.get(GIVEN))
    }


def _plain(traits: Mapping[str, Any]) -> dict[str, Any]:
    return {name: traits[name] for name in ("called_directly", "higher_is_better") if name in traits}


def _code_digest(component: Component) -> str:
    variables = Walk(component).variables.values()
    return digest(sorted(variable.digest for variable in variables if variable.name == "def"))


def find_given(recorded: Mapping[str, Any]) -> None:
    """In a new process, takes up those that are defined again. Nothing is imported.

    A run folder may come from anyone. So it can only name a module of torch or an estimator, or else code of the
    user's whose digest it knows.
    """
    for key, record in recorded.items():
        if key not in components() and (value := _loaded(record["name"])) is not None:
            kind, _, variant = key.partition("/")
            _put(kind, variant, value, _plain(record["traits"]))
            if _code_digest(components()[key]) != record["code"]:
                del components()[key]
                raise InputError(
                    f"`{value.__qualname__}`, or a function that it uses, is not as it was when this run was trained. "
                    "Define it as it was, with the same version of Python, or train again."
                )


def _loaded(name: str) -> Any:
    module, _, qualified = name.partition(":")
    for home in (module, "__main__"):
        with suppress(AttributeError, KeyError):
            value = reduce(getattr, qualified.split("."), sys.modules[home])
            if is_definition(value) and _may_be_named(value):
                return value
    return None


def _may_be_named(value: Any) -> bool:
    if inspect.isclass(value) and (is_estimator(value) or _is_torch_module(value)):
        return True
    return is_users_module(vars(sys.modules[value.__module__]))


def _is_torch_module(kind: type) -> bool:
    return any(base.__module__ == "torch.nn.modules.module" for base in kind.__mro__)
