"""Each parameter that varies, as a few ordered levels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mlgym.reports.cells import setting
from mlgym.runs.records import Config

MOST_LEVELS = 12
RANGES = 6
ABSENT = "–"  # the label for configs without the parameter


@dataclass(frozen=True)
class Factor:
    name: str
    labels: list[str]
    levels: dict[str, int]  # by config, as is the next
    positions: dict[str, float]  # from 0 to 1, along an axis on which each level has an equal stretch


def factors_of(configs: list[Config]) -> list[Factor]:
    names = {name: None for config in configs for name in config.params}
    return [factor for name in names if len((factor := _factor(name, configs)).labels) > 1]


def restricted(configs: Iterable[str], factors: list[Factor], chosen: Iterable[str]) -> list[str]:
    """The configs with one of the chosen levels, each written `name=label`, of every factor that has any chosen."""
    kept, chosen = list(configs), set(chosen)
    for factor in factors:
        if levels := {level for level, label in enumerate(factor.labels) if f"{factor.name}={label}" in chosen}:
            kept = [config for config in kept if factor.levels[config] in levels]
    return kept


def _factor(name: str, configs: list[Config]) -> Factor:
    """Many different values are put in ranges. A value that is no number, or none, then stays a level of its own."""
    texts = {config.id: setting(config.params[name]) if name in config.params else ABSENT for config in configs}
    values = {texts[config.id]: config.params.get(name, ABSENT) for config in configs}
    ordered = sorted(values, key=lambda text: (text == ABSENT, _order(values[text])))
    numbers = [text for text in ordered if _is_number(values[text])]
    ranged = numbers if len(numbers) > MOST_LEVELS else []
    if len(ordered) - len(ranged) > MOST_LEVELS + 1:
        ranged = [text for text in ordered if text != ABSENT]
    bounds = [math.ceil(part * len(ranged) / RANGES) for part in range(RANGES + 1)] if ranged else []
    groups = [ranged[start:stop] for start, stop in pairwise(bounds)]
    groups += [[text] for text in ordered[len(ranged) :]]
    places = {
        text: (level, (level + (index + 0.5) / len(group)) / len(groups))
        for level, group in enumerate(groups)
        for index, text in enumerate(group)
    }
    levels = {config: places[text][0] for config, text in texts.items()}
    positions = {config: round(places[text][1], 3) for config, text in texts.items()}
    return Factor(name, _labels([[values[text] for text in group] for group in groups]), levels, positions)


def _labels(groups: list[list[Any]]) -> list[str]:
    """With the fewest digits at which no two ranges touch."""
    ends = [group[:1] + group[1:][-1:] for group in groups]
    for digits in range(2 if len(groups[0]) > 1 else 6, 18):
        texts = [[_rounded(end, digits) if isinstance(end, float) else setting(end) for end in pair] for pair in ends]
        if len({text for pair in texts for text in pair}) == sum(map(len, texts)):
            break
    return ["…".join(pair) for pair in texts]


def _rounded(value: float, digits: int) -> str:
    """As the board's tables spell a setting."""
    value = float(f"{value:.{digits}g}")
    if 0 < abs(value) < 1e-3:
        return np.format_float_scientific(value, trim="-", exp_digits=1)
    return np.format_float_positional(value, trim="-")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _order(value: Any) -> tuple[Any, ...]:
    if _is_number(value):
        return 0, value
    return (1, [_order(item) for item in value]) if isinstance(value, list) else (2, setting(value))
