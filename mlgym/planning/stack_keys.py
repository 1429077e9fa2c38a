"""What keeps two configs out of one stack, whatever their code does, and the numbers that may."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

from mlgym.core.job_config import JobConfig, component_of, digest
from mlgym.planning.identity import Digests

Setting = tuple[str | int, ...]  # the path to a number in a job's config
Numbers = dict[Setting, float]

_NEVER_APART = ("epochs", "clip_norm", "select", "select_from", "init_from")
_DECIDE_FROM_HISTORY = ("early_stopping", "checkpointing")  # each member may have another of the built-in ones
SMALLEST_PADDED = 32  # below this, a layer's size hardly shows in the time


class StackKeys:
    def __init__(self, digests: Digests) -> None:
        self.digests = digests
        self._entries: dict[tuple[str, str], tuple[str, Numbers]] = {}

    def of(self, job_config: JobConfig) -> tuple[Hashable, Numbers]:
        """Equal keys, with the numbers of the model and the loss that are not known to be held for each member."""
        parts = [self._entry(key, value) for key, value in job_config.items() if key not in _NEVER_APART]
        return tuple(key for key, _ in parts), {path: value for _, numbers in parts for path, value in numbers.items()}

    def _entry(self, key: str, value: Any) -> tuple[str, Numbers]:
        known = key, self.digests.of(value)
        if known not in self._entries:
            numbers = dict(_shared_numbers(value, (key,))) if key in ("model", "loss") else {}
            if key in _DECIDE_FROM_HISTORY and (not value or component_of(value).is_built_in):
                value = None
            elif key in ("model", "loss", "optimizer", "scheduler", "callbacks", *_DECIDE_FROM_HISTORY):
                value = _without_numbers(value)
            self._entries[known] = digest(value), numbers
        return self._entries[known]


def _without_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_numbers(item) for item in value]
    return 0 if type(value) in (int, float) else value


def _shared_numbers(value: Any, path: Setting) -> Iterator[tuple[Setting, float]]:
    if type(value) in (int, float):
        yield path, value
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _shared_numbers(item, (*path, position))
    elif isinstance(value, dict):
        settings = component_of(value).signature.settings if "use" in value else {}
        for key, item in value.items():
            if key not in settings or not settings[key].per_member:
                yield from _shared_numbers(item, (*path, key))


def with_number(value: Any, path: Setting, number: float) -> Any:
    """A copy of a config, or of a part of one."""
    if not path:
        return number
    changed = value.copy()
    changed[path[0]] = with_number(value[path[0]], path[1:], number)
    return changed


def size_class(number: float, ratio: int) -> int:
    """Sizes of one class are padded to the largest of them. Zero, which often switches a layer off, stands apart."""
    if isinstance(number, float) or number <= 0:
        return int(number != 0)
    return 1 + max(0, math.ceil(math.log(number / SMALLEST_PADDED, ratio) - 1e-9))
