"""Reads a component's signature as its schema."""

import inspect
import typing
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

from mlgym.core.keywords import Keywords, read_keywords

if TYPE_CHECKING:
    from pydantic import TypeAdapter

PerMember = Annotated[float, "may differ between the members of a stack"]

_UNRESOLVED = (NameError, AttributeError, SyntaxError, TypeError)  # by annotations meant for a type checker alone

# What MLgym passes in, by parameter name. A config never sets these.
_JOB = ("data",)
INJECTED = {
    "data": ("storage",),
    "embedding": ("storage",),
    "optimizer": (*_JOB, "params"),
    "scheduler": (*_JOB, "optimizer", "total_steps", "higher_is_better"),
    "reader": (*_JOB, "settings", "build"),
    "ensemble": (),
    "search": (),
    "validator": (),
}

# A function whose first parameter has this name is the component itself, not a factory of it. It is called with
# this many arguments, and the config binds the rest.
CALLED_WITH = {
    "checkpointing": ("scores", 1),
    "collator": ("rows", 1),
    "early_stopping": ("values", 2),
    "evaluator": ("model", 2),
    "loss": ("predictions", 2),
    "metric": ("predictions", 2),
    "post_processor": ("predictions", 1),
    "reader": ("source", 1),
    "sampler": ("targets", 2),
    "trainer": ("model", 4),
    "validator": ("data", 1),
}


def _only_a_node(value: Any) -> NoReturn:
    raise ValueError("only a component can give it")


@dataclass(frozen=True)
class Setting:
    name: str
    annotation: Any
    default: Any = inspect.Parameter.empty

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @cached_property
    def per_member(self) -> bool:
        return PerMember in (self.annotation, *typing.get_args(self.annotation))

    @cached_property
    def adapter(self) -> "TypeAdapter[Any]":
        from pydantic import BeforeValidator, ConfigDict, PydanticUserError, TypeAdapter

        with suppress(PydanticUserError):
            return TypeAdapter(self.annotation, config=ConfigDict(arbitrary_types_allowed=True))
        with suppress(PydanticUserError):  # dataclasses and models bring their own config
            return TypeAdapter(self.annotation)
        return TypeAdapter(Annotated[Any, BeforeValidator(_only_a_node)])

    @property
    def json_schema(self) -> dict[str, Any]:
        """Empty for what only a nested node can give."""
        from pydantic import PydanticUserError

        try:
            schema = self.adapter.json_schema()
        except PydanticUserError:
            return {}
        return {} if "$defs" in schema else schema


# Keys that every node of a kind takes. MLgym acts on them, so the component never sees them.
COMMON = {
    "data": [Setting("positive", str | int | float | bool | None, None)],
    "early_stopping": [Setting("monitor", str | None, None)],
    "metric": [Setting("name", str | None, None)],
    "optimizer": [Setting("parameters", list[str] | None, None)],
    "scheduler": [Setting("monitor", str | None, None), Setting("every", Literal["epoch", "step"] | None, None)],
}


@dataclass(frozen=True)
class Signature:
    settings: dict[str, Setting]
    common: frozenset[str]
    injected: tuple[str, ...]
    called_directly: bool
    keywords: Keywords

    def unknown(self, written: Collection[Any]) -> list[Any]:
        """The keys of a node that would be refused by the component, or lost in its `**kwargs`."""
        others = [key for key in written if key != "use" and key not in self.settings]
        unset = [name for name in self.names if name not in written] if others else []
        return [key for key in others if key in self.injected or not self.keywords.take(key, unset)]

    @property
    def names(self) -> list[str]:
        return [*self.settings, *sorted(self.keywords.inherited - {*self.settings, *self.injected})]


def read_signature(kind: str, factory: Callable[..., Any], called_directly: bool = False) -> Signature:
    parameters = list(_signature(factory).parameters.values())
    first, count = CALLED_WITH.get(kind, (None, 0))
    called_directly |= inspect.isfunction(factory) and bool(parameters) and parameters[0].name == first
    if called_directly:
        parameters = parameters[count:]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    injected = tuple(p.name for p in named if p.name in INJECTED.get(kind, _JOB))
    settings = {
        p.name: Setting(p.name, Any if p.annotation is p.empty else p.annotation, p.default)
        for p in named
        if p.name not in injected
    }
    common = {setting.name: setting for setting in COMMON.get(kind, []) if setting.name not in settings}
    keywords = read_keywords(factory) if any(p.kind is p.VAR_KEYWORD for p in parameters) else Keywords()
    return Signature(settings | common, frozenset(common), injected, called_directly, keywords)


def _signature(factory: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(factory, eval_str=True)
    except _UNRESOLVED:
        plain = inspect.signature(factory)
    scope = getattr(inspect.unwrap(factory.__init__ if inspect.isclass(factory) else factory), "__globals__", {})

    def resolved(parameter: inspect.Parameter) -> inspect.Parameter:
        holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
        with suppress(*_UNRESOLVED):
            return parameter.replace(annotation=typing.get_type_hints(holder, scope, include_extras=True)["value"])
        return parameter.replace(annotation=parameter.empty)

    return plain.replace(parameters=list(map(resolved, plain.parameters.values())))
