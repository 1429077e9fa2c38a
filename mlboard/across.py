"""Several runs side by side. Their tables are those of `mlgym results A B`."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlboard.curves import labelled
from mlboard.lines import chart
from mlboard.schema import OverlayQuery
from mlboard.state import BoardState, diverged
from mlgym.core.errors import InputError
from mlgym.core.job_config import digest
from mlgym.remote.files import file_path
from mlgym.reports import runs_report
from mlgym.reports.across_runs import comparisons, summaries
from mlgym.reports.cells import settings
from mlgym.reports.differences import differences, file_diff
from mlgym.reports.scores import Row, counted_trials
from mlgym.reports.so_far import leader
from mlgym.reports.typeset import Column, Table
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_by_algorithm

LARGEST_SOURCE = 1 << 20
States = dict[str, BoardState]


def side_by_side(states: States, folders: dict[str, Path]) -> dict[str, Any]:
    winners = runs_report.listing(states, summaries(states))
    chosen = [
        settings(state.configs[best[0]].params) if (best := leader(state, jobs)) else ""
        for state in states.values()
        for jobs in jobs_by_algorithm(state).values()
    ]
    winners.columns.append(Column("best config", chosen))
    launches = {name: state.launches[-1] for name, state in states.items() if state.launches}
    environment = differences([_environment(launch["provenance"]) for launch in launches.values()])
    return {
        "runs": list(launches),
        "tables": [_table(table) for table in (winners, runs_report.tests(comparisons(states))) if table.title],
        "metrics": list({name: None for *_, trials in _best_trials(states) for name in trials[0].history.metrics}),
        "select": next(iter(states.values())).select,
        "config": differences([launch["config"] for launch in launches.values()]),
        "environment": [row for row in environment if None not in row["values"]],  # a run lists the packages it used
        "code": list(
            _code_changes({name: _sources(folders[name], launch["code"]) for name, launch in launches.items()})
        ),
    }


def _table(table: Table) -> Row:
    columns = [{"header": column.header, "cells": column.cells, "numeric": column.numeric} for column in table.filled]
    return {"title": table.title, "columns": columns, "notes": table.notes}


def _environment(provenance: Row) -> Row:
    git = provenance.get("git") or {}
    uncommitted = f"{len(git['diff'].splitlines()):,} lines, {digest(git['diff'])}" if git.get("diff") else "none"
    return {"commit": git.get("commit"), "uncommitted changes": uncommitted} | {
        key: provenance.get(key) or {} for key in ("packages", "hardware")
    }


def _sources(folder: Path, code: Row) -> dict[str, tuple[str, Path | None]]:
    """The hash of each file that the run read, and its copy in the run's folder if it has one."""

    def copy(name: str) -> Path | None:
        with suppress(InputError, OSError):
            path = file_path(folder, posixpath.normpath(f"code/{code['digest']}/{code.get('base', '.')}/{name}"))
            return path if path.is_file() and path.stat().st_size <= LARGEST_SOURCE else None
        return None

    return {name: (found, copy(name)) for name, found in code["files"].items()}


def _code_changes(sources: dict[str, dict[str, tuple[str, Path | None]]]) -> Iterator[Row]:
    """Each other run against the first. A file without a copy has no `lines`."""
    first = next(iter(sources.values()), {})
    for run, files in list(sources.items())[1:]:
        for name in first | files:
            versions = [found[name] for found in (first, files) if name in found]
            if len(versions) == 2 and versions[0][0] == versions[1][0]:
                continue
            texts = [
                path.read_text(errors="replace") if name in found and (path := found[name][1]) else ""
                for found in (first, files)
            ]
            change = "changed" if len(versions) == 2 else "added" if name in files else "removed"
            lines = file_diff(*texts) if all(path for _, path in versions) else []
            yield {"run": run, "file": name, "change": change, "lines": lines}


def _best_trials(states: States) -> Iterator[tuple[str, BoardState, list[Job]]]:
    """For each run, experiment and algorithm: its label, and those trials of its best config that have epochs."""
    for run, state in states.items():
        for (experiment, algorithm), jobs in jobs_by_algorithm(state).items():
            best = leader(state, jobs)
            trials = [job for job in jobs if best and job.config == best[0] and job.role == "trial"]
            label = " · ".join(filter(None, [run, settings(state.experiments[experiment].params), algorithm]))
            if found := [job for job in counted_trials(trials) if len(job.history)]:
                yield label, state, found


def overlay(states: States, query: OverlayQuery) -> dict[str, Any]:
    """A line for each best config: the mean of its trials."""
    lines = []
    for place, (label, state, trials) in enumerate(_best_trials(states)):
        if found := [job for job in trials if query.metric in job.history.metrics]:
            about = {"jobs": len(found), "params": state.configs[found[0].config].params}
            about["diverged"] = any(job in diverged(state) for job in found)
            lines.append((labelled(label, place) | about, [job.history.curve(query.metric) for job in found]))
    return chart(lines, query) | {"total": len(lines)}
