"""The values that a component reads, apart from what its training has done to them.

A counter or a cache changes as jobs train. In a notebook, the next run would take that for an edit. So this process
remembers what each run left behind, and a variable that still holds it counts with the value that it had before.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlgym.config.user_code.observer import Observer, install_hooks
from mlgym.config.user_code.reads import Reads, outdated
from mlgym.config.user_code.walk import Assignment, Place, Variable, Walk
from mlgym.core.registry import Component

# Marks a value that is as importing a plugin made it. It follows from the source and from reads that were observed,
# or it is something like a start time, which would never be the same again.
IMPORTED = "imported "


@dataclass(frozen=True)
class _LeftBehind:
    variable: Variable  # as the run left it
    before: str | None  # None if the run made it
    reads: Reads  # those of the run, since a cache may hold what they found


_left_behind: dict[Place, _LeftBehind] = {}
_at_import: dict[Place, Variable] = {}
_held_earlier: dict[Place, set[str]] = defaultdict(set)


def note_imported(components: Iterable[Component], files: Collection[Path]) -> None:
    """Call it as soon as the plugins in `files` are imported."""
    for component in components:
        for variable in Walk(component, files).variables.values():
            if variable.file and Path(variable.file).resolve() in files:
                _at_import[variable.place] = variable


def forget_imported() -> None:
    for place in _at_import:
        _left_behind.pop(place, None)
    _at_import.clear()


class Values:
    def __init__(self, component: Component, observer: Observer, not_walked: Collection[Path]) -> None:
        """What changes from now until the observer ends is taken for the doing of the component."""
        install_hooks()
        self._component, self._not_walked = component, not_walked
        self.walk = Walk(self._component, not_walked)
        self._original = _original_digests(self.walk, observer)
        self.digests: dict[str, str] = {}  # by the variable's name
        for name, variable in self.walk.variables.items():
            if digest := self._original[variable.place]:
                imported = _at_import.get(variable.place)
                self.digests[name] = IMPORTED + digest if imported and imported.digest == digest else digest
                _held_earlier[variable.place].add(digest)
        observer.on_exit.callback(self._remember, observer)
        observer.after_training.append(lambda: self._report_changing(observer))

    @cached_property
    def set_outside_plugins(self) -> dict[str, str]:
        return {name: digest for name, digest in self.digests.items() if not digest.startswith(IMPORTED)}

    @property
    def assignments(self) -> list[Assignment]:
        """What a script may have set in the modules that it imports. A worker's import would not have it."""
        found = [item for name, item in self.walk.assignments.items() if name in self.set_outside_plugins]
        return [item for item in found if item.module != "__main__" and "<locals>" not in item.path]

    def _changing(self) -> dict[str, Variable]:
        """The variables that the component has changed so far."""
        now = Walk(self._component, self._not_walked).variables
        before = {variable.place: variable.digest for variable in self.walk.variables.values()}
        return {name: variable for name, variable in now.items() if before.get(variable.place) != variable.digest}

    def differing(self, recorded: Mapping[str, str], imported_too: bool = False) -> list[str]:
        """A name on one side alone is no difference: the code or the value that leads to it would differ too."""
        names = []
        for name, digest in self.digests.items():
            before = recorded.get(name, digest)
            if digest.startswith(IMPORTED) and before.startswith(IMPORTED) and not imported_too:
                continue
            if digest.removeprefix(IMPORTED) != before.removeprefix(IMPORTED):
                names.append(name)
        return names

    def has_moved_on(self, name: str, recorded: str, records: Iterable[Reads]) -> bool:
        """Whether a variable that the component changes had the recorded value earlier, as before a call by hand."""
        place = self.walk.variables[name].place
        changes_it = place in _left_behind or any(self._changing_read(name) in reads for reads in records)
        return changes_it and recorded.removeprefix(IMPORTED) in _held_earlier[place]

    def _changing_read(self, name: str) -> str:
        return f"changing:{self._component.key} {name}"

    def _report_changing(self, observer: Observer) -> None:
        for name in self._changing().keys() & self.digests.keys():
            observer.report(self._changing_read(name))

    def _remember(self, observer: Observer) -> None:
        for variable in self._changing().values():
            _left_behind[variable.place] = _LeftBehind(variable, self._original.get(variable.place), observer.reads)


def _original_digests(walk: Walk, observer: Observer) -> dict[Place, str | None]:
    digests: dict[Place, str | None] = {}
    still_valid: dict[int, bool] = {}  # for each earlier run's reads
    for variable in walk.variables.values():
        digests[variable.place] = variable.digest
        left = _left_behind.get(variable.place)
        if not left or left.variable.digest != variable.digest:
            continue
        if id(left.reads) not in still_valid:
            still_valid[id(left.reads)] = all(name.startswith("untraceable:") for name in outdated([left.reads]))
            if still_valid[id(left.reads)]:
                observer.add(left.reads)
        if still_valid[id(left.reads)]:
            digests[variable.place] = left.before
    return digests
