"""Searches that train all of their configs to the end."""

from dataclasses import dataclass

from pydantic import PositiveInt

from mlgym.core.registry import register
from mlgym.search.contract import Ranking, Search, Searcher, SearchSpace, Wave


@dataclass(frozen=True)
class OneWave(Search):
    trials: int | None = None
    seed: int = 0
    proposes = False

    def start(self, space: SearchSpace) -> Searcher:
        return _Searcher(Wave(space.configs, space.epochs, last=True))


@dataclass(frozen=True)
class _Searcher:
    wave: Wave

    def ask(self) -> Wave:
        return self.wave

    def tell(self, ranking: Ranking) -> list[str]:
        return []


@register("search", "grid")
def grid() -> Search:
    """Every combination of the swept values."""
    return OneWave()


@register("search", "random")
def random(trials: PositiveInt, seed: int = 0) -> Search:
    """`trials` different combinations for each experiment and algorithm. A range without `num` is drawn from."""
    return OneWave(trials, seed)
