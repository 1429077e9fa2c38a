"""Extractors, and the order in which they run."""

import graphlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import mlgym

if TYPE_CHECKING:
    from mlgym_extraction.pdf.document import Document


@dataclass(frozen=True)
class Field:
    value: Any  # anything that JSON holds
    confidence: float  # from 0 to 1
    page: int | None  # where the evidence is, counted from 1


ABSTAINED = Field(None, 0.0, None)
Found = Mapping[str, Field]
Extract = Callable[["Document", Found], Field | None]
Function = TypeVar("Function", bound=Extract)


@dataclass(frozen=True)
class Extractor:
    extract: Extract
    needs: tuple[str, ...]
    when: Mapping[str, Collection[Any]]

    def applies(self, found: Found) -> bool:
        return all(name in found and found[name].value in values for name, values in self.when.items())


_extractors: dict[str, Extractor] = {}


def extractor(
    name: str, *, needs: Collection[str] = (), when: Mapping[str, Any] | None = None, replace: bool = False
) -> Callable[[Function], Function]:
    """Register `function(document, found)`, which returns a `Field`, or None to abstain.

    It runs after the fields in `needs` and `when`, and only if each of the latter has the value, or one of the list of
    values, given there. `found` holds those fields.
    """
    conditions = {
        field: values if isinstance(values, list | tuple | set) else [values] for field, values in (when or {}).items()
    }

    def add(function: Function) -> Function:
        taken = _extractors.get(name)
        if taken and not replace and _origin(taken.extract) != _origin(function):
            raise mlgym.InputError(f"The extractor '{name}' exists already. Choose another name, or set replace=True.")
        _extractors[name] = Extractor(
            function, (*([needs] if isinstance(needs, str) else needs), *conditions), conditions
        )
        return function

    return add


def plan(wanted: Collection[str] | None = None) -> dict[str, Extractor]:
    """The extractors of these fields (by default all) and of what they need, each after its needs."""
    graph: dict[str, tuple[str, ...]] = {}
    names = list(_extractors if wanted is None else wanted)
    for name in names:
        if name not in _extractors:
            raise mlgym.InputError(f"There is no field '{name}'. Choose from: {', '.join(sorted(_extractors))}.")
        if name not in graph:
            graph[name] = _extractors[name].needs
            names += graph[name]
    try:
        return {name: _extractors[name] for name in graphlib.TopologicalSorter(graph).static_order()}
    except graphlib.CycleError as error:
        raise mlgym.InputError(f"Extractors need each other in a circle: {' → '.join(error.args[1])}.") from None


def _origin(function: Extract) -> tuple[str, str]:
    return function.__module__, getattr(function, "__qualname__", "")
