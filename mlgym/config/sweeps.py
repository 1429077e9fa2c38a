"""Expands a graph's axes into choices: the whole grid, or a seeded sample of it."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mlgym.config.axes import MAX_JOBS, Axis
from mlgym.config.graph import Graph, Ref, children
from mlgym.core.problems import Location, refuse

# The position of a listed value, or the share of a continuous range, by the axis's key.
Choices = dict[object, float]

Choose = Callable[[Axis], float | None]
Walk = Callable[[Choose], Iterator[tuple[object, float]]]
"""Goes through a config as `reached` does, and asks for a choice at each sweep that it meets."""

DRAWN_DIGITS = 5


@dataclass
class Reading:
    """Writes out parts of the graph under one set of choices, and notes which choices they depend on."""

    graph: Graph
    choices: Choices
    params: dict[str, Any] = field(default_factory=dict)

    def value(self, value: Any, at: Location) -> tuple[Any, Location]:
        if id(value) not in self.graph.varying:
            return value, at
        if isinstance(value, Axis):
            choice = self.choices[value.key]
            if value.continuous:
                drawn = self.params[value.name] = value.continuous.at(choice, DRAWN_DIGITS)
                return drawn, at
            self.params[value.name] = value.labels[int(choice)]
            return self.value(value.values[int(choice)], value.places[int(choice)])
        if isinstance(value, Ref):
            return replace(value, target=self.value(value.target, at)[0]), at
        return type(value)(value.at, [(key, *self.value(item, where)) for key, item, where in value.entries()]), at


def reached(graph: Graph, value: Any, choose: Choose) -> Iterator[tuple[object, float]]:
    """The choices made on the way through a part of the graph. A sweep inside a value that is not chosen has none."""
    if isinstance(value, Axis):
        choice = choose(value)
        if choice is not None:
            yield value.key, choice
            if not value.continuous:
                yield from reached(graph, value.values[int(choice)], choose)
    else:
        for child in children(value):
            if id(child) in graph.varying:
                yield from reached(graph, child, choose)


def grid(walk: Walk, only: set[object] | None = None) -> Iterator[Choices]:
    """Every combination, of all axes or `only` of some, in the order written and with the last axis fastest."""
    trail: list[list[int]] = []  # for each axis met, its position and its size; the last counts fastest
    while True:
        choices: Choices = {}

        def choose(axis: Axis, choices: Choices = choices) -> float | None:
            if only is not None and axis.key not in only:
                return None
            if axis.key not in choices:
                if len(choices) == len(trail):
                    trail.append([0, len(axis.values)])
                choices[axis.key] = trail[len(choices)][0]
            return choices[axis.key]

        list(walk(choose))
        yield choices
        while trail and trail[-1][0] + 1 == trail[-1][1]:
            trail.pop()
        if not trail:
            return
        trail[-1][0] += 1


def sample(walk: Walk, fixed: Choices, trials: int, seed: int) -> Iterator[Choices]:
    """Up to `trials` different choices. Asking for more gives the same ones first, so their jobs are reused."""
    generator = random.Random(seed)
    seen: set[object] = set()
    misses = 0
    while len(seen) < trials and misses < 100 + 20 * len(seen):  # a small grid runs out of new ones
        choices = dict(fixed)

        def choose(axis: Axis, choices: Choices = choices) -> float:
            if axis.key not in choices:
                choices[axis.key] = generator.random() if axis.continuous else generator.randrange(len(axis.values))
            return choices[axis.key]

        list(walk(choose))
        values = tuple(walk(partial(_outcome, choices)))
        misses = misses + 1 if values in seen else 0
        if not misses:
            seen.add(values)
            yield choices


def branches(graph: Graph, value: Any) -> Iterator[Choices]:
    """Choices that together reach each component that a sweep can name, and both ends of each range."""
    if not isinstance(value, Axis):
        yield from (
            found for child in children(value) if id(child) in graph.varying for found in branches(graph, child)
        )
    elif value.continuous:
        yield from ({value.key: share} for share in (0.001, 0.999))  # a draw never gives an end itself
    else:
        last = len(value.values) - 1
        for position in dict.fromkeys([0, last]) if value.is_ordered else range(last + 1):
            for inner in [{}, *branches(graph, value.values[position])]:
                yield inner | {value.key: position}


def _outcome(choices: Choices, axis: Axis) -> float:
    """Different draws from a range of integers may give the same value."""
    return axis.continuous.at(choices[axis.key], DRAWN_DIGITS) if axis.continuous else choices[axis.key]


def grid_size(graph: Graph, value: Any, only: set[object] | None = None, met: set[object] | None = None) -> int:
    """The number of combinations, without listing them. It may fall short where branches share an axis."""
    met = set() if met is None else met
    inner = [child for child in children(value) if id(child) in graph.varying]
    if not isinstance(value, Axis):
        return math.prod(grid_size(graph, child, only, met) for child in inner)
    if value.key in met or (only is not None and value.key not in only):
        return 1
    met.add(value.key)
    return len(value.values) - len(inner) + sum(grid_size(graph, child, only, met) for child in inner)


def check_size(jobs: int, at: Location) -> None:
    if jobs > MAX_JOBS:
        count = f"{jobs:,}" if jobs < 10**15 else "far too many"
        raise refuse(
            at,
            f"This sweep has {count} jobs, and the limit is {MAX_JOBS:,}. "
            "Sweep fewer values, or sample them with `search: {use: random, trials: 100}`.",
        )
