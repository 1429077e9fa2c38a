"""The components of a classic file and their requirements."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mlgym.classic.fields import Fields, node, with_entries
from mlgym.classic.vocabulary import KINDS, REGISTRIES, REPLACEMENTS, VARIANTS
from mlgym.config.tree import MAX_DEPTH, Map, located
from mlgym.core.errors import suggest
from mlgym.core.problems import ConfigError, Location, Problem, refuse
from mlgym.core.registry import Component, components

_TRANSLATED = Location("the translation")


@dataclass(frozen=True)
class Requirement:
    component: str
    subscription: str | int | list[str] | list[int] | None
    at: Location
    subscription_at: Location


@dataclass(frozen=True)
class Part:
    """A component as the file describes it."""

    type: str
    variant: str
    config: Fields
    requirements: dict[str, Requirement]
    at: Location
    custom: Component | None  # the user's, where the type or the variant is not built in

    def requirement(self, slot: str) -> Requirement:
        if slot not in self.requirements:
            found = f" It has {', '.join(self.requirements)}." if self.requirements else ""
            raise refuse(self.at, f"{self.type} needs a requirement named '{slot}'.{found}")
        return self.requirements[slot]


@dataclass
class Graph:
    written: Map  # components by name
    notes: dict[str, None]  # in order, each once
    needs_registries: bool = True
    problems: list[Problem] = field(default_factory=list)
    declared: Map = field(default_factory=Map)  # the translation's `components`
    used: set[str] = field(default_factory=set)
    following: list[str] = field(default_factory=list)

    def note(self, at: Location, text: str) -> None:
        self.notes[f"{at}: {text}"] = None

    def ignore(self, fields: Fields, key: str, why: str) -> None:
        if key in fields:
            self.note(fields.where(key), f"`{key}` is ignored: {why}.")

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Go on after a mistake, so that others are reported with it."""
        try:
            yield
        except ConfigError as error:
            self.problems += error.problems

    def named(self, name: str, at: Location, *types: str) -> Part:
        if name not in self.written:
            raise refuse(at, f"There is no component named '{name}'. {suggest(name, self.written)}")
        self.used.add(name)
        part = self.read(self.written[name], self.written.where[name], f"The component '{name}'")
        if types and part.type not in types:
            raise refuse(at, f"'{name}' is a {part.type}, but a {' or '.join(types)} is needed here.")
        return part

    def required(self, part: Part, slot: str, *types: str) -> Part:
        requirement = part.requirement(slot)
        return self.named(requirement.component, requirement.at, *types)

    @contextmanager
    def entering(self, requirement: Requirement) -> Iterator[Part]:
        name = requirement.component
        if name in self.following or len(self.following) > MAX_DEPTH:
            chain = " → ".join([*self.following, name])
            raise refuse(requirement.at, f"These requirements make a cycle, or over {MAX_DEPTH} steps: {chain}.")
        self.following.append(name)
        try:
            yield self.named(name, requirement.at)
        finally:
            self.following.pop()

    def read(self, value: Any, at: Location, owner: str) -> Part:
        fields = Fields(value, at, owner).only("component_type_key", "variant_key", "requirements", "config")
        type_key, variant = fields.get("component_type_key", str), fields.get("variant_key", str)
        custom = None if variant in VARIANTS.get(type_key, ()) else _users_component(fields, type_key, variant)
        requirements: dict[str, Requirement] = {}
        for entry in fields.each("requirements"):
            slot = entry.only("name", "component_name", "subscription").get("name", str)
            if slot in requirements:
                raise refuse(entry.at, f"The requirement '{slot}' is repeated. Keep one.")
            subscription = entry.get("subscription", str | int | list[str] | list[int], None)
            requirement = requirements[slot] = Requirement(
                entry.get("component_name", str),
                None if subscription in ("", []) else subscription,
                entry.where("component_name"),
                entry.where("subscription"),
            )
            if requirement.component not in self.written:
                if self.needs_registries or slot not in REGISTRIES:
                    self.named(requirement.component, requirement.at)  # raises, with a suggestion
            elif slot in REGISTRIES and not custom:
                self._check_registry(requirement, REGISTRIES[slot])
        config = Fields(fields.placed("config", None).value, fields.where("config"), f"The config of {type_key}")
        return Part(type_key, variant, config, requirements, fields.where("component_type_key"), custom)

    def _check_registry(self, requirement: Requirement, type_key: str) -> None:
        with self.entering(requirement):  # it may require itself
            config = self.named(requirement.component, requirement.at, type_key).config
        config.only(*["storage_connector_path"] if type_key == "DATASET_REPOSITORY" else [])
        self.ignore(config, "storage_connector_path", "datasets are kept in one cache, which DATASTACK_STORAGE names")

    def share(self, name: str, built: Map) -> str:
        """Makes a node one of the translation's `components`, so that it is built once. Gives its name there."""
        name = name.replace(".", "_")
        while self.declared.get(name, built) != built:
            name += "_"
        self.declared.put(name, built, _TRANSLATED)
        return name

    def custom_node(self, part: Part, **slots: Any) -> Map:
        """A user's component, with its config and its requirements as arguments."""
        assert part.custom
        return self.with_requirements(with_entries(node(part.custom.key, part.at, **slots), part.config.rest()), part)

    def with_requirements(self, built: Map, part: Part, component: Component | None = None) -> Map:
        """A slot that the component has no parameter for is ignored, as in the original."""
        signature = (component or part.custom).signature  # type: ignore[union-attr]
        wanted = [slot for slot in part.requirements if slot in signature.settings and slot not in built]
        requirements = [(slot, part.requirements[slot]) for slot in wanted]
        return with_entries(built, [(slot, self._subscribed(needed), needed.at) for slot, needed in requirements])

    def _subscribed(self, requirement: Requirement) -> Any:
        with self.entering(requirement) as part:
            if not part.custom:
                raise refuse(requirement.at, f"Your component cannot require a {part.type}. See docs/classic.md.")
            name, wanted = self.share(requirement.component, self.custom_node(part)), requirement.subscription
        if not isinstance(wanted, list):
            return located({"ref": name if wanted is None else f"{name}.{wanted}"}, requirement.at)
        items = {item: {"ref": f"{name}.{item}"} for item in wanted}
        return located(items if isinstance(wanted[0], str) else list(items.values()), requirement.at)


def registered(kind: str, name: str) -> Component | None:
    """Whatever the letter case and underscores, as in the short spelling."""
    known, spelling = components(), name.lower().replace("_", "")
    alike = (c for c in known.values() if c.kind == kind and c.variant.lower().replace("_", "") == spelling)
    return known.get(f"{kind}/{name}") or next(alike, None)


def needed(kind: str, fields: Fields, key: str, built_in: Any = ()) -> Component:
    """The component that a field names."""
    return lookup(kind, fields.get(key, str), fields.where(key), built_in)


def lookup(kind: str, name: str, at: Location, built_in: Any = ()) -> Component:
    if found := registered(kind, name):
        return found
    choices = built_in or [c.variant for c in components().values() if c.kind == kind]
    how = f'Your own is added with mlgym.register("{kind}", "{name}").'
    raise refuse(at, f"There is no {kind.replace('_', '-')} '{name}'. {suggest(name, choices)} {how}")


def _users_component(fields: Fields, type_key: str, variant: str) -> Component:
    kind = KINDS.get(type_key, type_key)
    if type_key not in REPLACEMENTS and (found := components().get(f"{kind}/{variant}")):
        return found
    variants = [*VARIANTS.get(type_key, ()), *(c.variant for c in components().values() if c.kind == type_key)]
    how = REPLACEMENTS.get(type_key, f'Your own is added with mlgym.register("{kind}", "{variant}").')
    if variants:
        message = f"{type_key} has no variant '{variant}'. {suggest(variant, variants)} {how}"
        raise refuse(fields.where("variant_key"), message)
    message = f"There is no component type '{type_key}'. {suggest(type_key, VARIANTS)} {how}"
    raise refuse(fields.where("component_type_key"), message)
