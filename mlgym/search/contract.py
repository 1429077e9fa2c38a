"""What a search is: it is asked for a wave of configs to train, and told how they did."""

from dataclasses import dataclass
from typing import Protocol

Ranking = list[tuple[str, float]]
"""Config ids with their mean validation scores, best first. A config that failed or diverged is not listed."""


@dataclass(frozen=True)
class Wave:
    configs: list[str]
    epochs: int  # a config with fewer stops at its own
    last: bool


class Searcher(Protocol):
    """The search among the configs of one experiment, algorithm and outer fold. It sees only their inner scores.

    A resumed run makes a new one and tells it the logged scores, so its waves must follow from those and its seed.
    """

    def ask(self) -> Wave: ...

    def tell(self, ranking: Ranking) -> list[str]:
        """After each wave but the last. Returns the configs that are dropped, and so can no longer win."""


class Search(Protocol):
    """What a component of the kind `search` returns."""

    @property
    def trials(self) -> int | None:
        """How many configs are drawn at random to begin with. None is the whole grid."""

    @property
    def seed(self) -> int: ...

    @property
    def drops_trials(self) -> bool:
        """Whether the jobs that go on should be packed into new stacks."""

    def start(self, configs: list[str], epochs: int) -> Searcher: ...

    def forecast(self, configs: int, epochs: int) -> list[tuple[int, int]]:
        """For each wave, how many configs train and to which epoch, if none fails."""

    def describe(self, epochs: int) -> str:
        """A sentence on what follows the first wave, or nothing."""
