"""What `mlgym components` prints."""

import inspect
import json
import textwrap
from itertools import groupby
from typing import Any

from mlgym.core.errors import InputError, suggest
from mlgym.core.registry import Component, components
from mlgym.core.signatures import Setting

_WORDS = {"array": "list", "object": "mapping", "string": "text", "boolean": "true or false"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def catalogue(key: str | None) -> str:
    known = sorted(components().values(), key=lambda component: component.key)
    if exact := [component for component in known if key in (component.key, component.variant)]:
        return "\n\n".join(map(_explain, exact))
    listed = [component for component in _listed() if key in (None, component.kind)]
    if not listed:
        names = [name for component in known for name in (component.kind, component.variant)]
        raise InputError(f"There is no kind or component '{key}'. {suggest(key, names)}")
    lines = []
    for kind, group in groupby(listed, lambda component: component.kind):
        lines += [kind, *(f"  {c.variant:<22} {description(c).partition(chr(10))[0]}" for c in group), ""]
    return "\n".join([*lines, "`mlgym components NAME` shows the settings of one."])


def reference() -> str:
    """Every component with its settings, in Markdown."""
    lines = [
        "# Components",
        "",
        "Written by `mlgym components --markdown`. A star marks a number that may differ within a stack.",
    ]
    for kind, group in groupby(_listed(), lambda component: component.kind):
        lines += ["", f"## {kind}"]
        for component in group:
            lines += ["", f"### {component.variant}", "", description(component)]
            if settings := component.signature.settings.values():
                lines += ["", "| Setting | Takes | Default |", "|---|---|---|"]
            for setting in settings:
                default = "required" if setting.required else f"`{json.dumps(setting.default, default=str)}`"
                cells = [f"`{setting.name}`{' ★' * setting.per_member}", _in_words(setting.json_schema), default]
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _listed() -> list[Component]:
    """Without the adapters that only translated configs use."""
    known = [component for component in components().values() if not component.variant.startswith("classic_")]
    return sorted(known, key=lambda component: component.key)


def description(component: Component) -> str:
    return inspect.cleandoc(component.factory.__doc__ or "")


def _explain(component: Component) -> str:
    rows = [(s.name, _in_words(s.json_schema), _default_in_words(s)) for s in component.signature.settings.values()]
    widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
    settings = [f"  {name:<{widths[0]}}  {kind:<{widths[1]}}  {default}" for name, kind, default in rows]
    return "\n".join(
        [component.key, textwrap.indent(description(component), "  "), "", *(settings or ["  No settings."])]
    )


def _default_in_words(setting: Setting) -> str:
    default = "required" if setting.required else f"default {json.dumps(setting.default, default=str)}"
    return f"{default}; may differ within a stack" if setting.per_member else default


def _in_words(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(_in_words(one) for one in schema["anyOf"] if one.get("type") != "null"))
    if "enum" in schema or "const" in schema:
        return " or ".join(map(repr, schema.get("enum", [schema.get("const")])))
    if "type" not in schema:
        return "a node or any value"
    words = "path" if schema.get("format") == "path" else _WORDS.get(schema["type"], schema["type"])
    if schema.get("items"):
        return f"list of ({inner})" if " " in (inner := _in_words(schema["items"])) else f"list of {inner}"
    return " ".join([words, *(f"{sign} {schema[name]}" for name, sign in _BOUNDS.items() if name in schema)])
