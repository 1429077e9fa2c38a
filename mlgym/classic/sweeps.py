"""Carries sweeps through the translation.

Most are simply passed on. Where the translator has to know a swept value, it translates once for each, and the results
are laid over one another: wherever they differ there is a sweep, and all of those are linked to move together.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from mlgym.config.axes import Axis, read_axis
from mlgym.config.tree import Map, Seq
from mlgym.core.problems import ConfigError, Problem, refuse

MAX_TRANSLATIONS = 2_000


class Undecided(Exception):
    def __init__(self, sweep: Map) -> None:
        self.sweep = sweep


def is_sweep(value: Any) -> bool:
    return isinstance(value, Map) and "sweep" in value


def walk(value: Any) -> Iterator[Map]:
    """Every mapping in a tree, outer ones first."""
    if isinstance(value, Map):
        yield value
    for item in value.values() if isinstance(value, Map) else value if isinstance(value, Seq) else ():
        if isinstance(item, Map | Seq):
            yield from walk(item)


def is_swept(value: Any) -> bool:
    return any(map(is_sweep, walk(value)))


def decided(value: Any) -> Any:
    """The value, which itself is no sweep."""
    if is_sweep(value):
        raise Undecided(value)
    return value


def settled(value: Any) -> Any:
    """The value, with no sweep at any depth."""
    for part in walk(value):
        decided(part)
    return value


def rewritten(tree: Any, change: Callable[[Map], Any]) -> Any:
    """`change` sees each mapping, outer ones first. What it leaves alone stays the same object, so aliases do too."""
    done: dict[int, Any] = {}

    def visit(value: Any) -> Any:
        if not isinstance(value, Map | Seq):
            return value
        if id(value) not in done:
            new = change(value) if isinstance(value, Map) else value
            if new is value:
                entries = [(key, visit(item), at) for key, item, at in value.entries()]
                if any(item is not value[key] for key, item, _ in entries):
                    new = type(value)(value.at, entries)
            done[id(value)] = new
        return done[id(value)]

    return visit(tree)


def over_sweeps(root: Map, translate: Callable[[Map], Map]) -> Map:
    translations = count(1)

    def attempt(tree: Map) -> Map:
        if next(translations) > MAX_TRANSLATIONS:
            raise refuse(root.at, f"The sweeps over this graph's structure give over {MAX_TRANSLATIONS:,} variants.")
        try:
            return translate(tree)
        except Undecided as undecided:
            sweep = undecided.sweep
        axis = _axis(sweep)
        axis.link = axis.link or names.setdefault(id(sweep), (sweep, f"{axis.at} #{len(names)}"))[1]
        results, problems = [], []
        for value in axis.values:
            try:
                results.append(attempt(_with_value(tree, sweep, value)))
            except ConfigError as error:
                problems += error.problems
        if problems:
            raise ConfigError(problems)
        return _merged_roots(results, axis)

    names: dict[int, tuple[Map, str]] = {}  # a sweep stays one axis, however often it is reached
    return attempt(root)


def _axis(sweep: Map) -> Axis:
    problems: list[Problem] = []
    axis = read_axis(sweep, "", problems)
    if problems:
        raise ConfigError(problems)
    if axis.continuous:
        raise refuse(axis.at, "This range needs `num`, the number of values.")
    return axis


def _with_value(tree: Map, sweep: Map, value: Any) -> Map:
    return rewritten(tree, lambda part: value if part is sweep else part)


def _merged_roots(roots: list[Map], axis: Axis) -> Map:
    merged, declared = Map(roots[0].at), Map(roots[0].at)
    for key, at in {key: at for root in roots for key, at in root.where.items()}.items():
        # One score has to compare all configs, so the first variant's is used.
        merged.put(key, roots[0].get(key) if key == "select" else _merged([root.get(key) for root in roots], axis), at)
    pools = [root.get("components") or Map() for root in roots]
    for name, at in {name: at for pool in pools for name, at in pool.where.items()}.items():
        stand_in = next(pool[name] for pool in pools if name in pool)
        declared.put(name, _merged([pool.get(name, stand_in) for pool in pools], axis), at)
    merged.put("components", declared, merged.at)
    return merged


def _merged(values: list[Any], axis: Axis) -> Any:
    first = values[0]
    if all(value == first for value in values):
        return first
    if all(_same_shape(first, value) for value in values):
        entries = [(key, _merged([value[key] for value in values], axis), at) for key, _, at in first.entries()]
        return type(first)(first.at, entries)
    listed = Seq(axis.at, [(None, value, at) for value, at in zip(values, axis.places, strict=True)])
    return Map(axis.at, [("sweep", listed, axis.at), ("link", axis.link, axis.at)])


def _same_shape(first: Any, other: Any) -> bool:
    if isinstance(first, Seq) and isinstance(other, Seq):
        return len(first) == len(other) and all(isinstance(item, Map) for item in first)
    if not (isinstance(first, Map) and isinstance(other, Map)) or first.keys() & {"sweep", "ref"}:
        return False
    return list(first) == list(other) and first.get("use") == other.get("use")
