"""What `mlgym components` prints."""

import inspect
import json
import textwrap
from itertools import groupby
from typing import Any

from mlgym.config.registry import Component, components
from mlgym.config.signatures import Setting
from mlgym.errors import InputError, suggest

_WORDS = {"array": "list", "object": "mapping", "string": "text", "boolean": "true or false"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def catalogue(key: str | None) -> str:
    known = sorted(components().values(), key=lambda component: component.key)
    if exact := [component for component in known if key in (component.key, component.variant)]:
        return "\n\n".join(map(_explain, exact))
    listed = [component for component in known if key in (None, component.kind)]
    if not listed:
        names = [name for component in known for name in (component.kind, component.variant)]
        raise InputError(f"There is no kind or component '{key}'. {suggest(key, names)}")
    lines = []
    for kind, own in groupby(listed, lambda component: component.kind):
        lines += [kind, *(f"  {c.variant:<22} {description(c).partition(chr(10))[0]}" for c in own), ""]
    return "\n".join([*lines, "`mlgym components NAME` shows the settings of one."])


def description(component: Component) -> str:
    return inspect.cleandoc(component.factory.__doc__ or "")


def _explain(component: Component) -> str:
    rows = [(s.name, type_in_words(s), default_in_words(s)) for s in component.signature.settings.values()]
    widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
    settings = [f"  {name:<{widths[0]}}  {kind:<{widths[1]}}  {default}" for name, kind, default in rows]
    return "\n".join(
        [component.key, textwrap.indent(description(component), "  "), "", *(settings or ["  No settings."])]
    )


def default_in_words(setting: Setting) -> str:
    default = "required" if setting.required else f"default {json.dumps(setting.default, default=str)}"
    return f"{default}; may differ within a stack" if setting.per_member else default


def type_in_words(setting: Setting) -> str:
    return _in_words(setting.json_schema)


def _in_words(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(_in_words(own) for own in schema["anyOf"] if own.get("type") != "null"))
    if "enum" in schema or "const" in schema:
        return " | ".join(map(repr, schema.get("enum", [schema.get("const")])))
    if "type" not in schema:
        return "a node or any value"
    words = "path" if schema.get("format") == "path" else _WORDS.get(schema["type"], schema["type"])
    if schema.get("items"):
        return f"list of ({inner})" if " " in (inner := _in_words(schema["items"])) else f"list of {inner}"
    return " ".join([words, *(f"{sign} {schema[name]}" for name, sign in _BOUNDS.items() if name in schema)])
