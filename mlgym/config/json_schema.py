"""A JSON Schema of configs, for editors. It is made from the components' signatures, so it cannot fall behind.

It never refuses what a run accepts. So a variant that it does not know passes, since a plugin may bring it, and no
top-level key is required, since another file may extend this one.
"""

import inspect
from collections import Counter
from contextlib import suppress
from typing import Any

from mlgym.config import schema
from mlgym.core.job_config import encode
from mlgym.core.keywords import Keywords
from mlgym.core.registry import Component, components
from mlgym.core.signatures import Setting

Schema = dict[str, Any]

_TEXTS = {"type": ["string", "array", "null"], "items": {"type": "string"}}
_REFERENCE = {"properties": {"ref": {"type": "string"}}, "additionalProperties": False}


def config_schema() -> Schema:
    known = sorted(components().values(), key=lambda component: component.key)
    kinds = {key: kind for key, (kind, _) in (schema.NODES | schema.NODE_LISTS).items()}
    kinds |= {"search": "search", "ensemble": "ensemble"}
    names = Counter(component.variant for component in known)
    definitions = {_name(component): _settings(component) for component in known}
    for kind in kinds.values():
        definitions[kind] = _swept(_to(kind), _node({c.variant: c for c in known if c.kind == kind}))
    definitions["nested"] = _node({c.variant if names[c.variant] == 1 else c.key: c for c in known})
    definitions["stand_in"] = {"type": "object", "anyOf": [{"required": [key]} for key in ("sweep", "ref", "use")]}
    definitions["value"] = _swept(_to("value"), _branch("use", _to("nested"), {}))

    values = [schema.SEED, *schema.VALUES.values(), *schema.RUN_VALUES.values()]
    properties = {setting.name: _setting(setting, nullable=True) for setting in values}  # null asks for the default
    properties |= {key: _to(kind) for key, kind in kinds.items()}
    for key in schema.NODE_LISTS:
        one = _to(kinds[key])
        definitions[f"{key}_list"] = _swept(
            _to(f"{key}_list"), {"if": {"type": "array"}, "then": {"items": one}, "else": one}
        )
        properties[key] = _to(f"{key}_list")
    properties |= {"plugins": _TEXTS, "extends": _TEXTS, "components": {"additionalProperties": _to("value")}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "MLgym config",
        "type": "object",
        "properties": {key: properties[key] for key in schema.ALL_KEYS},
        "additionalProperties": False,
        "definitions": definitions,
    }


def _name(component: Component) -> str:
    return f"{component.kind}.{component.variant}"


def _to(definition: str) -> Schema:
    return {"$ref": f"#/definitions/{definition}"}


def _branch(key: str, then: Schema, otherwise: Schema) -> Schema:
    """With `if` in place of `anyOf`, an editor marks the one wrong key and not the whole mapping."""
    return {"if": {"type": "object", "required": [key]}, "then": then, "else": otherwise}


def _swept(item: Schema, plain: Schema) -> Schema:
    """A sweep over items, a reference, or the plain thing."""
    values = {"type": "array", "minItems": 1, "items": item}
    sweep = {
        "sweep": {"if": {"type": "array"}, "then": values, "else": {"enum": ["absolute", "linear", "log"]}},
        "values": values,
        "start": {"type": "number"},
        "stop": {"type": "number"},
        "num": {"type": ["integer", "null"], "minimum": 2},
        "integers": {"type": "boolean"},
        "link": {"description": "Sweeps with the same link take their values together."},
    }
    return _branch("sweep", {"properties": sweep, "additionalProperties": False}, _branch("ref", _REFERENCE, plain))


def _node(variants: dict[str, Component]) -> Schema:
    offered = [{"const": name, "description": _summary(component)} for name, component in variants.items()]
    use = {"anyOf": [*offered, {"type": ["string", "object"]}]}
    settings = [
        {
            "if": {"properties": {"use": {"enum": list(dict.fromkeys([name, component.key]))}}, "required": ["use"]},
            "then": _to(_name(component)),
        }
        for name, component in variants.items()
    ]
    mapping = {"properties": {"use": use}, "required": ["use"], "allOf": settings or [{}]}
    return {"if": {"type": "object"}, "then": mapping, "else": {"anyOf": [*offered, {"type": ["string", "null"]}]}}


def _summary(component: Component) -> str:
    return inspect.cleandoc(component.factory.__doc__ or "").partition("\n")[0]


def _settings(component: Component) -> Schema:
    settings = component.signature.settings
    return {
        "description": _summary(component),
        "properties": {"use": {}} | {name: _setting(setting) for name, setting in settings.items()},
        "required": [name for name, setting in settings.items() if setting.required],
        "additionalProperties": component.signature.keywords != Keywords(),
    }


def _setting(setting: Setting, nullable: bool = False) -> Schema:
    found = (
        {"if": {"type": "null"}, "else": _loosened(setting.json_schema)} if nullable else _loosened(setting.json_schema)
    )
    with suppress(TypeError):  # it has none, or one that is not plain data
        found = found | {"default": encode(setting.default)}
    return found


def _loosened(plain: Any) -> Any:
    """At any depth, a sweep, a reference or a node may stand for a value."""
    if isinstance(plain, list):
        return [_loosened(item) for item in plain]
    if not isinstance(plain, dict):
        return plain
    inner = {key: _loosened(plain[key]) for key in ("anyOf", "items", "additionalProperties") if key in plain}
    if "properties" in plain:
        inner["properties"] = {name: _loosened(item) for name, item in plain["properties"].items()}
    return {"if": _to("stand_in"), "then": _to("value"), "else": plain | inner}
