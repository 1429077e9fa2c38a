"""How a sweep's configs are chosen, and how long each may train."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveInt

from mlgym.core.registry import register


@dataclass(frozen=True)
class Search:
    trials: int | None = None  # None for the whole grid
    seed: int = 0
    factor: int | None = None  # None when every config trains to the end
    min_epochs: int = 1

    def rungs(self, epochs: int) -> list[int]:
        """The epochs after which the weakest configs are dropped, and then the last one."""
        rungs, rung = [], self.min_epochs
        while self.factor and rung < epochs:
            rungs.append(rung)
            rung *= self.factor
        return [*rungs, epochs]


@register("search", "grid")
def grid() -> Search:
    """Every combination of the swept values."""
    return Search()


@register("search", "random")
def random(trials: PositiveInt, seed: int = 0) -> Search:
    """`trials` different combinations for each experiment and algorithm. A range without `num` is drawn from."""
    return Search(trials, seed)


@register("search", "halving")
def halving(
    factor: Annotated[int, Field(ge=2)] = 3,
    min_epochs: PositiveInt = 1,
    trials: PositiveInt | None = None,
    seed: int = 0,
) -> Search:
    """Successive halving: after `min_epochs`, one config in `factor` goes on, for `factor` times as long, and so on.

    It starts from the whole grid, or from `trials` random combinations.
    """
    return Search(trials, seed, factor, min_epochs)
