"""What a search is: it is asked for a wave of configs to train, and told how they did."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

Ranking = list[tuple[str, float]]
"""Config ids with their mean validation scores, best first. A config that failed or diverged is not listed."""


@dataclass(frozen=True)
class Wave:
    configs: list[str]
    epochs: int  # a config with fewer stops at its own
    last: bool


@dataclass(frozen=True)
class Sweep:
    """A choice for it is the position of one of its `size` values or, for a range, a share from 0 to 1."""

    name: str  # its path in the config, numbered where several sweeps have the same
    size: int | None  # None for a range without `num`
    ordered: bool  # whether neighbouring choices are alike


class SearchSpace(Protocol):
    """The configs of one experiment and algorithm, as one outer fold's search sees them."""

    configs: list[str]  # those to begin with
    epochs: int
    higher_is_better: bool

    def choices(self, config: str) -> dict[Sweep, float]:
        """Those that led to a config."""

    def propose(self, choose: Callable[[Sweep], float]) -> str:
        """The id of the config with these choices. A sweep inside a value that is not chosen is not asked for."""


class Searcher(Protocol):
    """The search of one experiment, algorithm and outer fold. It sees only their inner scores.

    A resumed run makes a new one and tells it the logged scores, so its waves must follow from those and its seed.
    """

    def ask(self) -> Wave: ...

    def tell(self, ranking: Ranking) -> list[str]:
        """After each wave but the last. Returns the configs that are dropped, and so can no longer win."""


class Search(ABC):
    """What a component of the kind `search` returns."""

    trials: int | None = None  # how many configs are drawn at random to begin with; None is the whole grid
    seed: int = 0
    proposes = True  # whether it goes beyond those
    drops_trials = False  # whether the jobs that go on should be packed into new stacks

    @abstractmethod
    def start(self, space: SearchSpace) -> Searcher: ...

    def forecast(self, configs: int, epochs: int) -> list[tuple[int, int]]:
        """How many configs reach which epoch, in rising order and if none fails. It serves the progress bar."""
        return [(configs, epochs)]

    def describe(self, epochs: int) -> str:
        """A sentence on what follows the first wave, or nothing."""
        return ""
