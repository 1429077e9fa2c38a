"""Links a tree into a graph: references point at their targets, and sweeps become axes."""

from dataclasses import dataclass
from typing import Any

from mlgym.config.axes import Axis, read_axis
from mlgym.config.tree import MAX_DEPTH, MAX_VALUES, Map, Seq, overrides_in
from mlgym.core.errors import suggest
from mlgym.core.problems import Location, Problem, refuse

_IMPLIED = ("loss", "sampler", "checkpointing")  # a job builds these under their names even when none is written


@dataclass(frozen=True, eq=False)
class Ref:
    """A use of a named value. A node behind it is built once for each job."""

    name: str
    target: Any
    part: tuple[str, ...]
    at: Location


@dataclass(frozen=True)
class Graph:
    root: Map
    varying: set[int]  # ids of the parts that hold a sweep

    def axes(self, value: Any) -> list[Axis]:
        """The sweeps in a part of the graph, nested ones too."""
        if id(value) not in self.varying:
            return []
        outer = [value] if isinstance(value, Axis) else []
        return outer + [axis for child in children(value) for axis in self.axes(child)]


def children(value: Any) -> list[Any]:
    if isinstance(value, Axis):
        return value.values
    if isinstance(value, Ref):
        return [value.target]
    if isinstance(value, Map):
        return list(value.values())
    return value if isinstance(value, Seq) else []


class _Linker:
    def __init__(self, root: Map, problems: list[Problem]) -> None:
        self.problems = problems
        self.names = {key: (value, (key,)) for key, value in root.items() if key != "components"}
        declared = root.get("components") or Map()
        if not isinstance(declared, Map):
            raise refuse(root.where["components"], "`components` is a mapping from names to nodes or values.")
        self.names |= {name: (value, ("components", name)) for name, value in declared.items()}
        self.unused = dict(declared.where)
        self.shadowed = {key for key in declared if key in root or key in _IMPLIED}
        self.following: list[str] = []
        self.linked: dict[int, Any] = {}
        self.extent: dict[int, tuple[int, int]] = {}  # size and depth, with references written out
        self.varying: set[int] = set()

    def link(self, value: Any, path: tuple[Any, ...]) -> Any:
        if not isinstance(value, Map | Seq):
            return value
        if id(value) not in self.linked:
            linked = self.linked[id(value)] = self._link(value, path)
            inner = children(linked)
            extents = [self.extent.get(id(child), (1, 0)) for child in inner]
            size, depth = 1 + sum(size for size, _ in extents), 1 + max((depth for _, depth in extents), default=0)
            if size > MAX_VALUES or depth > MAX_DEPTH:
                raise refuse(value.at, f"References grow this past {MAX_VALUES:,} values or {MAX_DEPTH} levels.")
            self.extent[id(linked)] = size, depth
            if isinstance(linked, Axis) or any(id(child) in self.varying for child in inner):
                self.varying.add(id(linked))
        return self.linked[id(value)]

    def _link(self, value: Map | Seq, path: tuple[Any, ...]) -> Any:
        if isinstance(value, Map) and "sweep" in value:
            axis = read_axis(value, ".".join(map(str, path)), self.problems)
            axis.values = [self.link(item, path) for item in axis.values]
            return axis
        if isinstance(value, Map) and "ref" in value:
            return self._follow(value)
        return type(value)(value.at, [(key, self.link(item, (*path, key)), at) for key, item, at in value.entries()])

    def _follow(self, value: Map) -> Ref:
        at = value.where["ref"]
        name, *part = str(value["ref"]).split(".")
        for key in value.keys() - {"ref"}:
            self.problems.append(Problem(value.where[key], f"A reference takes no '{key}'. Set it on '{name}' itself."))
        if name not in self.names:
            self.problems.append(Problem(at, f"There is no component named '{name}'. {suggest(name, self.names)}"))
            self.unused.clear()  # it was probably meant for one of them
            return Ref(name, BROKEN, (), at)
        if name in self.following:
            cycle = " → ".join([*self.following[self.following.index(name) :], name])
            self.problems.append(Problem(at, f"These components need each other in a cycle: {cycle}. Break one link."))
            return Ref(name, BROKEN, (), at)
        if len(self.following) > MAX_DEPTH:
            raise refuse(at, f"References nest more than {MAX_DEPTH} levels deep.")
        self.unused.pop(name, None)
        self.following.append(name)
        target = self.link(*self.names[name])
        self.following.pop()
        return Ref(name if name not in self.shadowed else f"components.{name}", target, tuple(part), at)


BROKEN = object()
"""Stands for a value whose problem is already noted."""


def is_broken(value: Any) -> bool:
    return value is BROKEN or any(map(is_broken, children(value)))


def link(root: Map, problems: list[Problem]) -> Graph:
    linker = _Linker(root, problems)
    linked = Map(root.at)
    for key, value, at in root.entries():
        if key != "components":
            linker.following = [] if key in linker.shadowed else [key]
            linked.put(key, linker.link(value, (key,)), at)
    while linker.unused:
        name, known = next(iter(linker.unused)), len(problems)
        at, linker.following = linker.unused.pop(name), [name]
        linker.link(*linker.names[name])  # for its own mistakes, such as a cycle
        if len(problems) > known:
            continue
        if where := next(overrides_in(linker.names[name][0], at), None):
            hint = suggest(name, root["components"].keys() - {name})
            problems.append(Problem(where, f"Nothing refers to '{name}', so setting it changes nothing. {hint}"))
        elif at.source == root.at.source:  # a file that is extended may offer more than each of its users needs
            problems.append(Problem(at, f"'{name}' is never used. Refer to it with {{ref: {name}}}, or remove it."))
    return Graph(linked, linker.varying)
