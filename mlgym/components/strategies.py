"""When a job stops early, and which of its epochs' weights are kept. Both decide from the history alone."""

import math
from itertools import pairwise
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from mlgym.core.registry import register


def oriented(value: float, higher_is_better: bool) -> float:
    """A score for which higher is better. One that is not finite is the worst."""
    return (value if higher_is_better else -value) if math.isfinite(value) else -math.inf


@register("early_stopping", "patience")
def patience(
    values: list[float], higher_is_better: bool, epochs: PositiveInt = 5, min_delta: NonNegativeFloat = 0.0
) -> bool:
    """Stop after `epochs` epochs in a row that do not beat the best value by more than `min_delta`."""
    best, waited = -math.inf, 0
    for value in values:
        score = oriented(value, higher_is_better)
        best, waited = (score, 0) if score > best + min_delta else (best, waited + 1)
    return waited >= epochs


@register("early_stopping", "last_k")
def last_k(
    values: list[float], higher_is_better: bool, epochs: Annotated[int, Field(ge=2)] = 5, min_gain: float = 0.001
) -> bool:
    """Stop when, among the last `epochs` values, none improves on the one before by the share `min_gain` of it."""
    scores = [oriented(value, higher_is_better) for value in values[-epochs:]]
    return len(scores) == epochs and not any(_gain(before, after) >= min_gain for before, after in pairwise(scores))


def _gain(before: float, after: float) -> float:
    if after == -math.inf:
        return -math.inf
    if before in (0, -math.inf):
        return 0.0 if after == before else math.copysign(math.inf, after - before)
    return (after - before) / abs(before)


@register("checkpointing", "last")
def last(scores: list[float]) -> list[int]:
    """Keep the best weights, and the last state so that the job can be extended."""
    return []


@register("checkpointing", "best", keeps_last_state=False)
def best(scores: list[float]) -> list[int]:
    """Keep only the best weights of a finished run. Extending a job then trains it from the start."""
    return []


@register("checkpointing", "every_epoch")
def every_epoch(scores: list[float]) -> list[int]:
    """Also keep the weights of every epoch."""
    return list(range(1, len(scores) + 1))


@register("checkpointing", "top_k")
def top_k(scores: list[float], k: PositiveInt = 3) -> list[int]:
    """Also keep the weights of the `k` best epochs."""
    epochs = [epoch for epoch, score in enumerate(scores, 1) if math.isfinite(score)]
    return sorted(epochs, key=lambda epoch: -scores[epoch - 1])[:k]
