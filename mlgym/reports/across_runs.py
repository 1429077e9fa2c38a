"""Several runs side by side. Only scores of the same rows, measured in the same way, are tested against each other."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

from mlgym.core.errors import InputError, suggest
from mlgym.core.job_config import dereferenced, nodes_in
from mlgym.reports.cells import settings
from mlgym.reports.comparison import NO_TEST, compared_jobs, compared_splits, paired_test, with_holm
from mlgym.reports.scores import Row
from mlgym.reports.summary import summary
from mlgym.runs.records import Experiment, Job
from mlgym.runs.selection import jobs_by_algorithm
from mlgym.runs.state import RunState

Runs = Mapping[str, RunState]
NOT_COMPARABLE = "not comparable"
_MUST_AGREE = {
    "fingerprint": "the data differs",
    "folds_fingerprint": "the folds differ",
    "positive_index": "the positive class differs",
}


@dataclass(frozen=True, eq=False)
class _Entry:
    """One algorithm on one experiment of one run."""

    run: str
    state: RunState
    experiment: Experiment
    algorithm: str | None
    jobs: list[Job]

    @property
    def name(self) -> str:
        details = ", ".join(filter(None, [settings(self.experiment.params), self.algorithm]))
        return f"{self.run} ({details})" if details else self.run

    @cached_property
    def rows(self) -> tuple[Any, ...]:
        """Equal for entries that can be compared."""
        data = self.experiment.data
        return tuple(data.get(key) for key in _MUST_AGREE) if data else (self.run, self.experiment.id, None)

    @cached_property
    def compared(self) -> list[Job]:
        return compared_jobs(self.state, self.jobs)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """What each name stands for: a component with its settings and, if it is the user's, with its code."""
        config = self.state.configs[(self.compared or self.jobs)[0].config].job_config
        nodes: dict[str, Any] = dict.fromkeys(self.state.plan["higher_is_better"], config["evaluator"])
        for node in map(dereferenced, config["metrics"]):
            nodes[node.get("name") or node["use"].partition("/")[2]] = node
        nodes["loss"] = dereferenced(config["loss"])
        code = self.state.launches[-1]["code"].get("values", {})
        return {
            name: [
                ({key: value for key, value in part.items() if value is not None}, code.get(part["use"]))
                for part in nodes_in(node)
            ]
            for name, node in nodes.items()
            if node
        }


def _entries(runs: Runs) -> list[_Entry]:
    return [
        _Entry(run, state, state.experiments[experiment], algorithm, jobs)
        for run, state in runs.items()
        for (experiment, algorithm), jobs in jobs_by_algorithm(state).items()
    ]


def summaries(runs: Runs) -> list[Row]:
    """The rows of each run's summary. Those with the same `group` have the same data and folds."""
    entries = _entries(runs)
    groups = {rows: number for number, rows in enumerate(dict.fromkeys(entry.rows for entry in entries), 1)}
    rows = [row for state in runs.values() for row in summary(state)]
    return [
        {"run": entry.run, "group": groups[entry.rows]}
        | row
        | {
            "comparable_with": list(
                {other.run: None for other in entries if other.rows == entry.rows and other.run != entry.run}
            )
        }
        for entry, row in zip(entries, rows, strict=True)
    ]


def comparisons(runs: Runs, metric: str | None = None) -> list[Row]:
    """A row for each pair of entries of different runs, and each split. `reason` says why one has no test."""
    entries, name = _entries(runs), metric and metric.rpartition("/")[2]
    known = sorted({name for entry in entries for name in entry.metrics})
    if name and name not in known:
        raise InputError(f"These runs have no metric '{name}'. {suggest(name, known)}")
    rows: list[Row] = []
    families = defaultdict(list)
    for first, second in combinations(entries, 2):
        for row in _pair(first, second, name) if first.run != second.run else ():
            rows.append(row)
            families[first.rows, row["metric"]].append(row)
    for family in families.values():
        with_holm(family)
    return rows


def _pair(first: _Entry, second: _Entry, wanted: str | None) -> list[Row]:
    """By default on the metric that either run selects by, or else on the first that both measure alike."""
    pair = {"first": first.name, "second": second.name, "first_run": first.run, "second_run": second.run}
    selected = [entry.state.select.rpartition("/")[2] for entry in (first, second)]
    names = [wanted] if wanted else [*selected, *first.metrics]
    alike = [name for name in names if name in first.metrics and first.metrics[name] == second.metrics.get(name)]
    why = [reason for reason, a, b in zip(_MUST_AGREE.values(), first.rows, second.rows, strict=True) if a != b]
    if why or not alike:
        reason = why[0] if why else f"they do not measure {wanted or 'any metric'} in the same way"
        blank = {"comparable": False, "metric": None, "folds": None} | NO_TEST
        return [pair | blank | {"reason": f"{NOT_COMPARABLE}: {reason}"}]
    metrics = [f"{split}/{alike[0]}" for split in compared_splits(first.experiment)]
    return [
        pair
        | {"comparable": True, "metric": metric}
        | paired_test(first.experiment, first.compared, second.compared, metric)
        for metric in metrics
    ]
