"""Checks nodes against their components' signatures, and writes them out with every default filled in."""

import inspect
import json
import os
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from mlgym.config.graph import BROKEN, Ref, children
from mlgym.config.keys import NODE_LISTS, NODES
from mlgym.config.tree import Map, Seq, as_json
from mlgym.core.errors import suggest
from mlgym.core.extras import missing_packages
from mlgym.core.job_config import LocatedNode, encode
from mlgym.core.problems import Location, Problem
from mlgym.core.registry import Component, components
from mlgym.core.signatures import CALLED_WITH, Setting

_NEEDS_NODE = ("value_error", "needs_python_object", "is_instance_of", "dataclass_type")
_NO_INPUTS = ("", "data", "embedding")  # the data has its own fingerprint
_WEIGHT_FILES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".npy", ".npz", ".pkl")
# The kind of each top-level node. A reference to it means that node, although other kinds have the same variant.
_REFERRED_KINDS = {key: kind for key, (kind, _) in (NODES | NODE_LISTS).items()}
_KEYWORD = Setting("**kwargs", Any)


class Checker:
    def __init__(self, base: Path, problems: list[Problem]) -> None:
        self.base, self.problems = base, problems
        self.inputs: set[str] = set()  # files and folders that components read, such as pretrained weights

    def note(self, at: Location, message: str) -> None:
        self.problems.append(Problem(at, message))

    def node(self, value: Any, at: Location, kind: str, nested: bool = False) -> Any:
        """A node of this kind or, when `nested` in one of this kind, of any. None when it cannot be understood."""
        value = self.inline(value)
        if value is BROKEN:
            return None
        if isinstance(value, Ref):
            nested = nested or bool(value.part)
            if nested and value.name in _REFERRED_KINDS:
                kind = _REFERRED_KINDS[value.name]
            target = self.node(value.target, value.at, kind, nested)
            return target and {"ref": value.name, "node": target, "part": list(value.part)}
        if isinstance(value, str):
            value = Map(at, [("use", value, at)])
        if not isinstance(value, Map) or "use" not in value:
            variants = [component.variant for component in components().values() if component.kind == kind]
            self.note(at, f"Name the {kind} with `use`, as in {{use: {variants[0] if variants else 'NAME'}}}.")
            return None
        component = self.component(self.inline(value["use"]), value.where["use"], kind, nested)
        return component and self.settings(value, component)

    def component(self, use: Any, at: Location, kind: str, nested: bool) -> Component | None:
        known = components()
        found = known.get(f"{kind}/{use}") or known.get(str(use))
        if found and (nested or found.kind == kind):
            return found
        others = [component for component in known.values() if _spelling(use) == _spelling(component.variant)]
        if found := next((other for other in others if other.kind == kind), None):
            return found
        if nested and len(others) == 1:
            return others[0]
        if nested and others:
            self.note(at, f"'{use}' is ambiguous here. Write {' or '.join(other.key for other in others)}.")
        elif use is not BROKEN:
            variants = [component.variant for component in known.values() if nested or component.kind == kind]
            variants = [variant for variant in variants if not variant.startswith("classic_")]
            hint = f"It is a {others[0].kind}." if others else suggest(use, variants)
            self.note(at, f"There is no {'component' if nested else kind} named '{use}'. {hint}")
        return None

    def settings(self, written: Map, component: Component) -> LocatedNode:
        signature, owner = component.signature, f"The {component.kind} '{component.variant}'"
        node = LocatedNode(written.where["use"], use=component.key)
        if message := missing_packages(owner, component.needs):
            self.note(node.at, message)
        unknown = signature.unknown(written)
        for key in unknown:
            hint = "MLgym passes it in." if key in signature.injected else suggest(key, signature.names)
            if signature.keywords.open and key not in signature.injected:
                hint += " If it is meant for `**kwargs`, make it a parameter."
            self.note(written.where[key], f"{owner} has no setting '{key}'. {hint}")
        for name, setting in signature.settings.items():
            if name in written:
                kind = "" if name in signature.common else component.kind  # those are needed before building
                node[name] = self.setting(written[name], written.where[name], setting, kind)
            elif not setting.required:
                node.fill_default(name, setting.default)
            elif not unknown:  # else it is probably there, misspelt
                self.note(node.at, f"{owner} needs '{name}'.{_naming_hint(component)}")
        for key in written:
            if key not in node and key not in unknown:
                node[str(key)] = self.setting(written[key], written.where[key], _KEYWORD, component.kind)
        return node

    def setting(self, value: Any, at: Location, setting: Setting, kind: str) -> Any:
        value = self.inline(value)
        if value is BROKEN:
            return None
        if _has_nodes(value):
            # A top-level value is needed before anything is built. A component's may be a part of another.
            if not kind or (setting.annotation in (int, float, str, bool) and isinstance(value, Map)):
                self.note(at, f"'{setting.name}' takes a plain value, not a component.")
                return None
            return self.nested(value, at, kind)
        try:
            # As JSON, a list passes for a tuple and a string for a path, but "3" does not pass for 3.
            checked = setting.adapter.validate_json(json.dumps(value), strict=True)
        except ValidationError as error:
            shown = json.dumps(as_json(value))[:80]
            is_scalar = setting.json_schema.get("type") in ("number", "integer", "string", "boolean")
            hint = f" To try each, write {{sweep: {shown}}}." if isinstance(value, list) and is_scalar else ""
            needs_node = all(detail["type"] in _NEEDS_NODE for detail in error.errors()) and not setting.json_schema
            expected = "expected a component, written as {use: NAME}" if needs_node else _expectation(error)
            self.note(at, f"'{setting.name}' cannot be {shown}: {expected}.{hint}")
            return None
        if isinstance(value, Map | Seq):
            self.problems += _dropped(value, checked)
        if isinstance(checked, Path):
            return self.path(checked, at, kind)
        if isinstance(checked, list | tuple) and any(isinstance(item, Path) for item in checked):
            return [self.path(item, at, kind) if isinstance(item, Path) else encode(item) for item in checked]
        names_weights = isinstance(checked, str) and checked.endswith(_WEIGHT_FILES) and Path(checked).is_file()
        if names_weights and kind not in _NO_INPUTS:
            self.inputs.add(os.path.relpath(checked, self.base))  # the component will open it from the working folder
        return encode(checked if isinstance(checked, float) else value)

    def nested(self, value: Any, at: Location, kind: str) -> Any:
        if value is BROKEN or isinstance(value, Ref) or (isinstance(value, Map) and "use" in value):
            return self.node(value, at, kind, nested=True)
        if isinstance(value, Map):
            return {str(key): self.nested(item, where, kind) for key, item, where in value.entries()}
        if isinstance(value, Seq):
            return [self.nested(item, where, kind) for _, item, where in value.entries()]
        return encode(value)

    def path(self, path: Path, at: Location, kind: str) -> str:
        """The path as seen from the config's folder, having been written relative to its own file."""
        path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for a name such as ~$data.xlsx)
        full = (at.source.parent if isinstance(at.source, Path) else self.base) / path
        if not full.exists():
            siblings = [entry.name for entry in full.parent.iterdir()] if full.parent.is_dir() else []
            hint = suggest(full.name, siblings) if siblings else "Paths are relative to the config file."
            self.note(at, f"There is no file or folder {full}. {hint}")
        name = str(path) if path.is_absolute() else os.path.relpath(full, self.base)
        if kind not in _NO_INPUTS and full.exists():
            self.inputs.add(name)
        return name

    def inline(self, value: Any) -> Any:
        """The value with its references to plain data written out. References to nodes stay."""
        if isinstance(value, Seq) or (isinstance(value, Map) and "use" not in value):
            return type(value)(value.at, [(key, self.inline(item), at) for key, item, at in value.entries()])
        if not isinstance(value, Ref):
            return value
        target, name, part = self.inline(value.target), value.name, value.part
        while target is not BROKEN:
            if isinstance(target, Ref):
                return Ref(target.name, target.target, target.part + part, value.at)
            if isinstance(target, Map) and "use" in target:
                return Ref(name, target, part, value.at)
            if not part:
                return target
            entries = {str(key): item for key, item, _ in target.entries()} if isinstance(target, Map | Seq) else {}
            if part[0] not in entries:
                self.note(value.at, f"'{name}' has no part '{part[0]}'. {suggest(part[0], entries)}")
            target, name, part = entries.get(part[0], BROKEN), f"{name}.{part[0]}", part[1:]
        return BROKEN


def _dropped(written: Any, checked: Any) -> Iterator[Problem]:
    """Pydantic leaves out the keys that a dataclass or a model has no field for."""
    if isinstance(written, Map | Seq) and isinstance(checked, dict | list | tuple):
        pairs = zip(children(written), checked.values() if isinstance(checked, dict) else checked, strict=False)
        yield from (problem for pair in pairs for problem in _dropped(*pair))
    elif isinstance(written, Map) and (is_dataclass(checked) or isinstance(checked, BaseModel)):
        fields = getattr(checked, "__dataclass_fields__", None) or type(checked).model_fields  # type: ignore[union-attr]
        names = {getattr(field, "alias", None) or name: name for name, field in fields.items()}
        for key, item, at in written.entries():
            if key not in names and not hasattr(checked, str(key)):
                yield Problem(at, f"{type(checked).__name__} has no field '{key}'. {suggest(key, names)}")
            yield from _dropped(item, getattr(checked, names.get(key, str(key)), None))


def _naming_hint(component: Component) -> str:
    if component.kind == "callback" and "job" in component.signature.settings:
        return " A callback is a class, with methods such as `on_epoch_end(self, job)`."
    if (
        component.kind in CALLED_WITH
        and inspect.isfunction(component.factory)
        and not component.signature.called_directly
    ):
        return f" To have MLgym call the function itself, name its first parameter '{CALLED_WITH[component.kind][0]}'."
    return ""


def _spelling(name: Any) -> str:
    """`StepLR`, as torch writes it, is `step_lr`."""
    return str(name).lower().replace("_", "")


def _has_nodes(value: Any) -> bool:
    if isinstance(value, Map):
        return "use" in value or any(map(_has_nodes, value.values()))
    if isinstance(value, Seq):
        return any(map(_has_nodes, value))
    return isinstance(value, Ref) or value is BROKEN


def _expectation(error: ValidationError) -> str:
    wanted = dict.fromkeys(
        detail["msg"].removeprefix("Input should be ").replace("a valid array", "a list").replace("valid ", "")
        for detail in error.errors()
    )
    return "expected " + " or ".join(wanted).replace("a integer", "an integer")
