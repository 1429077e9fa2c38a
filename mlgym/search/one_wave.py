"""Searches that train all of their configs to the end."""

from dataclasses import dataclass

from pydantic import PositiveInt

from mlgym.core.registry import register
from mlgym.search.contract import Ranking, Search, Searcher, Wave


@dataclass(frozen=True)
class OneWave:
    trials: int | None = None
    seed: int = 0
    drops_trials = False

    def start(self, configs: list[str], epochs: int) -> Searcher:
        return _Searcher(Wave(configs, epochs, last=True))

    def forecast(self, configs: int, epochs: int) -> list[tuple[int, int]]:
        return [(configs, epochs)]

    def describe(self, epochs: int) -> str:
        return ""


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
