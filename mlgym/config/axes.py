"""The kinds of sweep: listed values, and linear and logarithmic ranges."""

import math
from dataclasses import dataclass
from typing import Any

from mlgym.config.tree import Map, Seq, as_json
from mlgym.core.errors import suggest
from mlgym.core.problems import Location, Problem, refuse

MAX_JOBS = 100_000

_RANGE = {"start", "stop", "num"}
_KEYS = {"absolute": {"values"}, "linear": _RANGE, "log": _RANGE}


@dataclass(frozen=True)
class Range:
    start: float
    stop: float
    log: bool
    whole: bool

    def at(self, share: float, digits: int = 12) -> float:
        start, stop = self.start, self.stop
        value = start * (stop / start) ** share if self.log else start + (stop - start) * share
        return round(value) if self.whole else float(f"{value:.{digits}g}")


@dataclass(eq=False)
class Axis:
    """One sweep. Axes with the same `link` take their values together."""

    name: str
    at: Location
    values: list[Any]
    places: list[Location]
    link: str | None = None
    continuous: Range | None = None  # a range without `num`, which a random search draws from

    def __post_init__(self) -> None:
        self.labels = _labels(self.values)

    @property
    def key(self) -> object:
        return self.link or self

    @property
    def is_ordered(self) -> bool:
        """Whether it lists rising or falling numbers, of which neighbours are alike."""
        if not all(type(value) in (int, float) for value in self.values):
            return False
        return sorted(self.values) in (self.values, self.values[::-1])


def read_axis(written: Map, name: str, problems: list[Problem]) -> Axis:
    at = written.where["sweep"]
    short = isinstance(written["sweep"], Seq)
    kind = "absolute" if short else written["sweep"]
    if not isinstance(kind, str) or kind not in _KEYS:
        raise refuse(at, f"`sweep` takes a list of values or a kind, not {kind!r}. {suggest(kind, _KEYS)}")
    allowed = {"sweep", "link"} | (set() if short else _KEYS[kind]) | (set() if kind == "absolute" else {"integers"})
    for key in written.keys() - allowed:
        problems.append(Problem(written.where[key], f"This sweep takes no '{key}'. {suggest(key, allowed)}"))
    link = None if written.get("link") is None else str(written["link"])
    if kind != "absolute":
        return _range_axis(written, name, link)
    values = written["sweep"] if short else written.get("values")
    if not isinstance(values, Seq) or not values:
        raise refuse(at, "A sweep needs a list of one or more values, such as {sweep: [1, 2]}.")
    return Axis(name, at, list(values), list(values.where.values()), link)


def _range_axis(written: Map, name: str, link: str | None) -> Axis:
    at, num, log = written.where["sweep"], written.get("num"), written["sweep"] == "log"
    ends: list[Any] = [written.get("start"), written.get("stop")]
    if not all(type(end) in (int, float) and math.isfinite(end) for end in ends):
        raise refuse(at, "A range needs the numbers `start` and `stop`, such as {sweep: log, start: 1e-4, stop: 1e-1}.")
    if log and min(ends) <= 0:
        raise refuse(at, "A logarithmic range needs `start` and `stop` above zero.")
    if num is not None and (type(num) is not int or not 2 <= num <= MAX_JOBS):
        raise refuse(written.where["num"], f"`num` is the number of values, from 2 to {MAX_JOBS:,}.")
    if not isinstance(written.get("integers", False), bool):
        raise refuse(written.where["integers"], "`integers` is true or false.")
    span = Range(ends[0], ends[1], log, written.get("integers", False))
    if num is None:
        return Axis(name, at, [], [], link, span)
    values = [span.at(step / (num - 1)) for step in range(num)]
    if all(type(end) is int for end in ends) and all(value == int(value) for value in values):
        values = [int(value) for value in values]
    return Axis(name, at, values, [at] * num, link)


def _labels(values: list[Any]) -> list[Any]:
    """How tables show each value. A node goes by its variant, and by its fixed settings where that is not enough."""
    labels = [_label(value, settings=False) for value in values]
    nodes = [label for label, value in zip(labels, values, strict=True) if isinstance(value, Map)]
    if len(set(map(str, nodes))) == len(nodes):
        return labels
    labels = [_label(value, settings=True) for value in values]
    if len(set(map(str, labels))) == len(labels):
        return labels
    return [f"{label} #{number}" for number, label in enumerate(labels, 1)]


def _label(value: Any, settings: bool) -> Any:
    if isinstance(value, Seq):
        return [_label(item, settings=True) for item in value]
    if not isinstance(value, Map):
        return as_json(value)
    if "ref" in value or "sweep" in value:
        return str(value.get("ref", "…"))
    if "use" not in value:
        return {str(key): _label(item, settings=True) for key, item in value.items()}
    labelled = {key: _label(item, True) for key, item in value.items() if key != "use" and settings}
    shown = [f"{key}={label}".replace("'…'", "…") for key, label in labelled.items()]
    variant = str(_label(value["use"], settings=False)).removeprefix("object/")
    return f"{variant}({', '.join(shown)})" if shown else variant
