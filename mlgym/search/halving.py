"""Successive halving."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveInt

from mlgym.core.registry import register
from mlgym.search.contract import Ranking, Search, Searcher, SearchSpace, Wave


@register("search", "halving")
@dataclass(frozen=True)
class Halving(Search):
    """Successive halving: after `min_epochs`, one config in `factor` goes on, for `factor` times as long, and so on.

    It starts from the whole grid, or from `trials` random combinations.
    """

    factor: Annotated[int, Field(ge=2)] = 3
    min_epochs: PositiveInt = 1
    trials: PositiveInt | None = None
    seed: int = 0
    drops_trials = True
    proposes = False

    def start(self, space: SearchSpace) -> Searcher:
        return self.among(space.configs, space.epochs)

    def among(self, configs: list[str], epochs: int) -> Searcher:
        return _Searcher(configs, self._rungs(epochs), self.factor)

    def forecast(self, configs: int, epochs: int) -> list[tuple[int, int]]:
        return [(math.ceil(configs / self.factor**wave), rung) for wave, rung in enumerate(self._rungs(epochs))]

    def describe(self, epochs: int) -> str:
        early = ", ".join(map(str, self._rungs(epochs)[:-1]))
        return f"One config in {self.factor} goes on after each of the epochs {early}." if early else ""

    def _rungs(self, epochs: int) -> list[int]:
        """The epochs after which the weakest configs are dropped, and then the last one."""
        rungs, rung = [], self.min_epochs
        while rung < epochs:
            rungs.append(rung)
            rung *= self.factor
        return [*rungs, epochs]


@dataclass
class _Searcher:
    configs: list[str]  # those that are still in
    rungs: list[int]  # those that are still to come
    factor: int

    def ask(self) -> Wave:
        return Wave(self.configs, self.rungs[0], last=len(self.rungs) == 1)

    def tell(self, ranking: Ranking) -> list[str]:
        places = math.ceil(len(self.configs) / self.factor)
        ahead = {config for config, _ in ranking[:places]}
        dropped = [config for config in self.configs if config not in ahead]
        self.configs = [config for config in self.configs if config in ahead]
        self.rungs = self.rungs[1:]
        return dropped
