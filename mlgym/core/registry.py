"""The components that a config can name, keyed by kind and variant."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from mlgym.core.errors import InputError
from mlgym.core.estimators import makes_estimator
from mlgym.core.extras import missing_packages
from mlgym.core.keywords import Keywords
from mlgym.core.signatures import Signature, read_signature

Factory = TypeVar("Factory", bound=Callable[..., Any])

BUILT_IN_MODULES = (
    "mlgym.data.components",
    "mlgym.data.converter",
    "mlgym.data.readers",
    "mlgym.data.window_reader",
    "mlgym.search",
    "mlgym.data.validators",
    "mlgym.components.losses",
    "mlgym.scoring.metrics",
    "mlgym.components.models",
    "mlgym.components.estimators",
    "mlgym.backends.estimator.model",
    "mlgym.components.optimizers",
    "mlgym.scoring.post_processors",
    "mlgym.components.preprocess",
    "mlgym.components.samplers",
    "mlgym.components.strategies",
    "mlgym.components.classic",
)


@dataclass(frozen=True)
class Component:
    kind: str
    variant: str
    factory: Callable[..., Any]
    traits: dict[str, Any] = field(default_factory=dict)
    written_at: int | None = None  # of its source file, when it was registered

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.variant}"

    @property
    def module(self) -> str:
        """Where it is defined. Code from `exec` may have none."""
        return self.factory.__module__ or ""

    @property
    def is_built_in(self) -> bool:
        return self.module.startswith("mlgym.")

    @cached_property
    def signature(self) -> Signature:
        signature = read_signature(self.kind, self.factory, self.traits.get("called_directly", False))
        if (list_settings := self.trait("library_settings")) and not missing_packages("", self.needs):
            return dataclasses.replace(signature, keywords=Keywords(frozenset(list_settings())))
        return signature

    @cached_property
    def backend(self) -> str:
        """What trains a model."""
        is_estimator = self.kind == "model" and not self.trait("backend") and makes_estimator(self.factory)
        return "estimator" if is_estimator else self.trait("backend", "torch")

    @property
    def needs(self) -> list[str]:
        """Its optional packages."""
        return [*self.traits.get("needs", ()), *["skops"] * (self.backend == "estimator")]

    def trait(self, name: str, default: Any = None) -> Any:
        """A fact known before building: given to `register`, or an attribute of the class or function."""
        return self.traits.get(name, getattr(self.factory, name, default))


_components: dict[str, Component] = {}
_replaced: dict[str, Component] = {}


def register(kind: str, variant: str, *, replace: bool = False, **traits: Any) -> Callable[[Factory], Factory]:
    """Make a class or function available to configs as `{use: variant}`. Its signature is its schema.

    Taking over a name that is in use needs `replace=True`. `traits` state facts such as a metric's
    `higher_is_better` or a model's `default_loss`; attributes of the same names do as well.
    """

    def add(factory: Factory) -> Factory:
        if replace:
            load_installed()
        component = Component(kind, variant, factory, traits, written_at(factory))
        taken = _components.get(component.key)
        # A reloaded file or a rerun notebook cell defines the same thing again.
        if taken and not replace and _origin(taken.factory) != _origin(factory):
            raise InputError(
                f"The {kind} '{variant}' is defined by both {_origin(taken.factory)} and {_origin(factory)}. "
                "Choose another name, or register yours with replace=True."
            )
        if taken and replace:
            _replaced.setdefault(component.key, taken)
        _components[component.key] = component
        return factory

    return add


def forget(modules: set[str]) -> None:
    """Drop what these modules registered, and bring back what they replaced."""
    for component in registered_by(modules):
        del _components[component.key]
        if component.key in _replaced:
            _components[component.key] = _replaced.pop(component.key)


def registered_by(modules: set[str]) -> list[Component]:
    return [component for component in _components.values() if module_of(component.factory) in modules]


def components() -> dict[str, Component]:
    """Every known component by its key, `kind/variant`."""
    load_installed()
    return _components


def load_built_in() -> None:
    for module in BUILT_IN_MODULES:
        import_module(module)


@cache
def load_installed() -> None:
    load_built_in()
    for entry_point in entry_points(group="mlgym.plugins"):
        try:
            entry_point.load()
        except Exception as error:
            raise InputError(f"The installed plugin '{entry_point.value}' does not load: {error!r}") from error


def module_of(factory: Callable[..., Any]) -> str:
    return module_of(factory.func) if isinstance(factory, partial) else factory.__module__


def file_of(factory: Callable[..., Any]) -> str | None:
    return getattr(sys.modules.get(module_of(factory)), "__file__", None)


def written_at(factory: Callable[..., Any]) -> int | None:
    file = Path(file_of(factory) or "")
    return file.stat().st_mtime_ns if file.is_file() else None


def _origin(factory: Callable[..., Any]) -> str:
    if isinstance(factory, partial):
        return _origin(factory.func)
    return f"{factory.__module__}.{getattr(factory, '__qualname__', factory)}"
