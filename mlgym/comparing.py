"""Several runs' results in Python."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mlgym.core.errors import InputError
from mlgym.results import Results, as_frame
from mlgym.runs.discovery import runs_in
from mlgym.runs.log import LOG_NAME
from mlgym.runs.state import RunState

if TYPE_CHECKING:
    from pandas import DataFrame

Run = str | Path | Results


def compare(*runs: Run | Iterable[Run]) -> "Comparison":
    """Open several runs. Each is a run folder, a folder that holds some at any depth, or what `mlgym.run` gave."""
    given = [run for item in runs for run in ([item] if isinstance(item, Run) else item)]
    found: dict[Path, Results] = {}
    unreadable: dict[str, str] = {}
    for item in given:
        folder, trust_code = (item.folder, item.trust_code) if isinstance(item, Results) else (Path(item), False)
        if (folder / LOG_NAME).is_file():
            found[folder.resolve()] = Results(folder, trust_code)
            continue
        for run in runs_in(folder):
            try:
                found[run.resolve()] = Results(run)
            except InputError as error:  # one damaged run should not hide the others
                unreadable[str(run)] = str(error)
    if not found:
        raise InputError("\n".join(unreadable.values()) or "Name the runs to compare.")
    is_unique = len({folder.name for folder in found}) == len(found)
    return Comparison({folder.name if is_unique else str(run.folder): run for folder, run in found.items()}, unreadable)


class Comparison(Mapping[str, Results]):
    """Each run's `Results` by its name. The frames are theirs, joined, with a column `run`."""

    def __init__(self, runs: dict[str, Results], unreadable: dict[str, str]) -> None:
        self._runs, self.unreadable = runs, unreadable

    def __getitem__(self, name: str) -> Results:
        return self._runs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        from mlgym.reports.formats import render_runs

        return "\n".join([render_runs(self.states), *self.unreadable.values()])

    @property
    def states(self) -> dict[str, RunState]:
        return {name: run.state for name, run in self.items()}

    def summary(self) -> "DataFrame":
        """A row for each run, experiment and algorithm. Those of one `group` have the same data and folds."""
        from mlgym.reports.across_runs import summaries

        return as_frame(summaries(self.states))

    def comparison(self, metric: str | None = None) -> "DataFrame":
        """Paired tests between the runs. Where a pair has none, `reason` says why."""
        from mlgym.reports.across_runs import comparisons

        return as_frame(comparisons(self.states, metric))

    def jobs(self) -> "DataFrame":
        return _joined({name: run.jobs() for name, run in self.items()})

    def configs(self) -> "DataFrame":
        return _joined({name: run.configs() for name, run in self.items()})

    def epochs(self) -> "DataFrame":
        return _joined({name: run.epochs() for name, run in self.items()})


def _joined(frames: dict[str, "DataFrame"]) -> "DataFrame":
    import pandas as pd

    return pd.concat(frames, names=["run"]).reset_index("run").reset_index(drop=True)
