"""A blueprint is one job's config as plain JSON. This builds its objects, wherever the job runs."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from mlgym.core.errors import InputError, suggest
from mlgym.core.problems import NOWHERE, Location
from mlgym.core.registry import Component, components

JobConfig = dict[str, Any]

_CONTAINERS = (dict, list)
_SCALARS = (str, int, bool, type(None))
# These only choose among rows that are checked already. One nested in another stays a view, so rows are copied once.
_CHOOSING = ("data/part", "data/classic_part", "data/classic_split", "data/classic_splits")


class Node(dict[str, Any]):
    """`{"use": "kind/variant", …}`, with the line that it came from for as long as it stays in this process."""

    def __init__(self, at: Location = NOWHERE, **entries: Any) -> None:
        super().__init__(entries)
        self.at = at

    def fill_default(self, name: str, default: Any) -> None:
        try:  # noqa: SIM105 (`suppress` costs more than the work, for each setting of each job)
            self[name] = encode(default)
        except TypeError:  # a default that is not plain data stays with the component
            pass


class BuildError(Exception):
    """A component raised. The cause says what, and `node` where."""

    def __init__(self, node: dict[str, Any]) -> None:
        super().__init__(node)
        self.node = node


def encode(value: Any) -> Any:
    """Plain data as JSON, which lacks infinity and keys other than strings."""
    if type(value) in _SCALARS:
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"@float": str(value)}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key not in ("use", "ref") for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"@pairs": [[key, encode(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    raise TypeError(f"{type(value).__name__} is not plain data")


def digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]


def dereferenced(node: dict[str, Any]) -> dict[str, Any]:
    """The node itself, where a reference stands for it."""
    return dereferenced(node["node"]) if "ref" in node else node


def component_of(node: dict[str, Any]) -> Component:
    key = dereferenced(node)["use"]
    if key not in components():
        raise InputError(
            f"The component {key} is not registered here. Install the package that has it or, if a script defines it, "
            "call mlgym.resume, mlgym.verify or mlgym.load from Python after that definition."
        )
    return components()[key]


def nodes_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and "use" in value:
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if isinstance(item, _CONTAINERS):
            yield from nodes_in(item)


class PerMemberNumber(float):
    """Marks a `PerMember` setting, so that the attribute that keeps it can be found and stacked."""


class Builder:
    """Builds the objects of one job. A shared node is built once; another job has another builder."""

    def __init__(self, base: Path, shared: dict[str, Any] | None = None, **injected: Any) -> None:
        self.base = base
        self.shared = {} if shared is None else shared
        self.injected = injected

    def root(self, job_config: JobConfig, key: str) -> Any:
        """A top-level node, which `{ref: KEY}` also gives."""
        return job_config[key] and self.build({"ref": key, "node": job_config[key], "part": []})

    def build(self, node: dict[str, Any], **injected: Any) -> Any:
        return self._build(node, injected, None)

    def _build(self, node: dict[str, Any], injected: dict[str, Any], parent: Component | None) -> Any:
        if "ref" in node:
            return self._shared(node, injected, parent)
        component = component_of(node)
        signature = component.signature
        arguments = {
            name: self._setting(component, name, value)
            for name, value in node.items()
            if name != "use" and name not in signature.common
        }
        try:
            available = self.injected | injected
            if missing := [name for name in signature.injected if name not in available]:
                raise InputError(f"The {component.kind} '{component.variant}' needs '{missing[0]}', and has none here.")
            arguments |= {name: available[name] for name in signature.injected}
            built = (
                partial(component.factory, **arguments) if signature.called_directly else component.factory(**arguments)
            )
            if component.kind == "data" and not _stays_a_view(node, parent):
                from mlgym.data.prepare import as_data

                built = as_data(built, node.get("positive") if "positive" in signature.common else None)
        except Exception as error:
            raise BuildError(node) from error
        return built

    def _shared(self, ref: dict[str, Any], injected: dict[str, Any], parent: Component | None) -> Any:
        if ref["ref"] not in self.shared:
            self.shared[ref["ref"]] = self._build(ref["node"], injected, parent)
        built = self.shared[ref["ref"]]
        for step in ref["part"]:
            try:
                built = _part(built, step)
            except InputError as error:
                raise BuildError(dereferenced(ref)) from InputError(
                    f"Cannot follow the reference to '{ref['ref']}'. {error}"
                )
        return built

    def _setting(self, component: Component, name: str, written: Any) -> Any:
        setting, nested = component.signature.settings.get(name), isinstance(written, _CONTAINERS)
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


def _stays_a_view(node: dict[str, Any], parent: Component | None) -> bool:
    return parent is not None and parent.key in _CHOOSING and node["use"] in _CHOOSING and node.get("positive") is None


def _part(whole: Any, step: str) -> Any:
    with suppress(LookupError, TypeError):
        return whole[int(step) if step.isdecimal() else step]
    with suppress(AttributeError):
        return getattr(whole, step)
    names = whole.keys() if isinstance(whole, dict) else [name for name in dir(whole) if not name.startswith("_")]
    raise InputError(f"It has no part '{step}'. {suggest(step, names)}")
