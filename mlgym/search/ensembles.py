"""How an ensemble weighs the configs that it may choose from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field

from mlgym.core.registry import register

Costs = Callable[[np.ndarray], list[tuple[float, ...]]]
"""For each row of weights over the candidates, how that ensemble does on the validation rows. Less is better."""


class Ensemble(Protocol):
    @property
    def candidates(self) -> int:
        """How many of each algorithm's best configs it is offered."""

    def weights(self, count: int, costs: Costs) -> np.ndarray:
        """For `count` candidates, the best first. They sum to 1."""


@register("ensemble", "greedy", backend="ensemble")
@dataclass(frozen=True)
class Greedy:
    """Caruana's ensemble selection: up to `size` times, it adds the config that helps most, which may be in already.

    It chooses among the best `candidates` configs of each algorithm, each with the jobs of all its folds and seeds.
    """

    size: Annotated[int, Field(ge=1, le=1000)] = 25
    candidates: Annotated[int, Field(ge=1, le=1000)] = 10

    def weights(self, count: int, costs: Costs) -> np.ndarray:
        picks, steps = np.zeros(count), []
        for size in range(1, self.size + 1):
            options = (picks + np.eye(count)) / size
            cost, best = min((cost, index) for index, cost in enumerate(costs(options)))
            picks[best] += 1
            steps.append((cost, options[best]))
        return min(steps, key=lambda step: step[0])[1]


@register("ensemble", "folds", backend="ensemble")
@dataclass(frozen=True)
class Folds:
    """The mean of the winning config's jobs, over its folds and seeds."""

    candidates = 1

    def weights(self, count: int, costs: Costs) -> np.ndarray:
        return np.eye(count)[0]


@register("ensemble", "algorithms", backend="ensemble")
@dataclass(frozen=True)
class Algorithms:
    """The best config of each algorithm, with equal weights. It keeps those that help only on unseen classes.

    `pool_scores` treats two classes as an open set, whose inliers are the class that is not positive.
    """

    pool_scores: bool = False
    candidates = 1

    def weights(self, count: int, costs: Costs) -> np.ndarray:
        return np.full(count, 1 / count)
