"""Builds the objects that a job's config describes, wherever the job runs."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mlgym.core.errors import InputError, suggest
from mlgym.core.job_config import JobConfig, Reference, component_of, dereferenced, entry, nodes_in
from mlgym.core.registry import Component

# By kind: brings what a component returns into one form. It gets that value, its node, the enclosing component and
# what MLgym passes in.
CONVERTERS: dict[str, Callable[[Any, Mapping[str, Any], Component | None, dict[str, Any]], Any]] = {}


class BuildError(Exception):
    """A component raised. The cause says what, and `node` where."""

    def __init__(self, node: Mapping[str, Any]) -> None:
        super().__init__(node)
        self.node = node


class PerMemberNumber(float):
    """Marks a `PerMember` setting, so that the attribute that keeps it can be found and stacked."""


class Builder:
    """Builds the objects of one job. A node that is referred to is built once; another job has another builder."""

    def __init__(self, base: Path, built: dict[str, Any] | None = None, **injected: Any) -> None:
        self.base = base
        self.built = {} if built is None else built  # by the name that references use
        self.injected = injected

    def root(self, job_config: JobConfig, key: str) -> Any:
        """A top-level node, which `{ref: KEY}` also gives."""
        node = entry(job_config, key)
        return node and self.build(Reference(ref=key, node=node, part=[]))

    def build(self, node: Mapping[str, Any], **injected: Any) -> Any:
        return self._build(node, injected, None)

    def _build(self, node: Mapping[str, Any], injected: dict[str, Any], parent: Component | None) -> Any:
        if "ref" in node:
            return self._follow(node, injected, parent)
        component = component_of(node)
        signature = component.signature
        # A stored node lacks the settings that were added to its component later.
        arguments = component.trait("earlier_defaults", {}) | {
            name: self._setting(component, name, value)
            for name, value in node.items()
            if name != "use" and name not in signature.common
        }
        try:
            available = self.injected | injected
            if missing := [name for name in signature.injected if name not in available]:
                raise InputError(f"The {component.kind} '{component.variant}' needs '{missing[0]}', and has none here.")
            arguments |= {name: available[name] for name in signature.injected}
            if signature.called_directly:
                return partial(component.factory, **arguments)
            built = component.factory(**arguments)
            convert = CONVERTERS.get(component.kind)
            return convert(built, node, parent, available) if convert else built
        except Exception as error:
            raise BuildError(node) from error

    def _follow(self, ref: Mapping[str, Any], injected: dict[str, Any], parent: Component | None) -> Any:
        if ref["ref"] not in self.built:
            self.built[ref["ref"]] = self._build(ref["node"], injected, parent)
        built = self.built[ref["ref"]]
        for step in ref["part"]:
            try:
                built = _part(built, step)
            except InputError as error:
                raise BuildError(dereferenced(ref)) from InputError(
                    f"Cannot follow the reference to '{ref['ref']}'. {error}"
                )
        return built

    def _setting(self, component: Component, name: str, written: Any) -> Any:
        setting = component.signature.settings.get(name)
        nested = isinstance(written, dict | list)
        value = self._value(written, component) if nested else written
        if setting is None or (nested and next(nodes_in(written), None)):
            return value
        if setting.per_member and isinstance(value, int | float):
            return PerMemberNumber(value)
        if type(value) is type(setting.default) and value == setting.default:
            return value
        if setting.annotation is Any and isinstance(setting.default, tuple) and isinstance(value, list):
            return tuple(value)  # JSON has none, and `x[(0, 1)]` is not `x[[0, 1]]`
        value = setting.adapter.validate_python(value)
        if isinstance(value, list | tuple) and any(isinstance(item, Path) for item in value):
            return type(value)(self.base / item if isinstance(item, Path) else item for item in value)
        return self.base / value if isinstance(value, Path) else value

    def _value(self, value: Any, parent: Component) -> Any:
        if isinstance(value, list):
            return [self._value(item, parent) for item in value]
        if not isinstance(value, dict):
            return value
        if "use" in value or "ref" in value:
            return self._build(value, {}, parent)
        if "@float" in value:
            return float(value["@float"])
        return {key: self._value(item, parent) for key, item in value.get("@pairs", value.items())}


def _part(whole: Any, step: str) -> Any:
    with suppress(LookupError, TypeError):
        return whole[int(step) if step.isdecimal() else step]
    with suppress(AttributeError):
        return getattr(whole, step)
    names = whole.keys() if isinstance(whole, dict) else [name for name in dir(whole) if not name.startswith("_")]
    raise InputError(f"It has no part '{step}'. {suggest(step, names)}")
