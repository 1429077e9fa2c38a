"""Results as text: what `mlgym results` prints, and what `mlgym run` closes with."""

import math
import shutil
import sys
from dataclasses import replace
from typing import Literal, get_args

from mlgym.core.errors import InputError, suggest
from mlgym.reports import report, runs_report
from mlgym.reports.across_runs import Runs, comparisons, summaries
from mlgym.reports.comparison import comparison
from mlgym.reports.effects import by_effect
from mlgym.reports.export import as_csv, as_json
from mlgym.reports.latex import as_latex
from mlgym.reports.tables import Row, by_config, by_epoch, by_job, summary
from mlgym.reports.typeset import PROSE_WIDTH, Table, as_html, as_markdown, as_text
from mlgym.runs.state import RunState

By = Literal["summary", "job", "config", "epoch", "effect", "comparison"]
Format = Literal["table", "csv", "json", "markdown", "latex"]

BEST_CONFIGS = 10
NO_JOBS = "The run has no jobs yet."


def render(
    state: RunState,
    by: By = "summary",
    format: Format = "table",
    top: int | None = None,
    width: int | None = None,
    metric: str | None = None,
) -> str:
    """One view of the results, with no newline at the end.

    `top` keeps the best jobs, or the best configs of each experiment and algorithm. A `table` keeps to `width`, which
    is by default the terminal's; in a pipe, each row stays on one line.
    """
    _check(by, format, top)
    rows = _rows(state, by, top, metric)
    if format in ("json", "csv"):
        return as_json(rows) if format == "json" else as_csv(rows)
    if not rows and by == "comparison":
        return "This run has no two algorithms to compare. Name a second run."
    if not rows and by == "effect":
        return f"Effects need two configs of one algorithm with a finite {metric or state.select}."
    if not rows:
        return "No epoch has ended yet." if state.jobs else NO_JOBS
    return _typeset(_tables(state, by, rows), format, width)


def render_runs(
    runs: Runs,
    by: By = "summary",
    format: Format = "table",
    top: int | None = None,
    metric: str | None = None,
    width: int | None = None,
) -> str:
    """The same for several runs. Each row names its run, and the summary comes with the tests between them."""
    _check(by, format, top)
    if by in ("summary", "comparison"):
        rows, pairs = summaries(runs), comparisons(runs, metric)
        tables = [runs_report.listing(runs, rows)] * (by == "summary") + [runs_report.tests(pairs)]
        rows = rows if by == "summary" else pairs
    else:
        by_run = {run: _rows(state, by, top, metric) for run, state in runs.items()}
        rows = [{"run": run} | row for run, found in by_run.items() for row in found]
        shown = {run: found for run, found in by_run.items() if found and format not in ("json", "csv")}
        tables = [replace(_tables(runs[run], by, found)[0], title=run) for run, found in shown.items()]
    if format in ("json", "csv"):
        return as_json(rows) if format == "json" else as_csv(rows)
    return (
        _typeset([table for table in tables if table.filled or table.notes], format, width)
        or "There is nothing to show yet."
    )


def _check(by: By, format: Format, top: int | None) -> None:
    for value, choices in ((by, get_args(By)), (format, get_args(Format))):
        if value not in choices:
            raise InputError(f"Results cannot be shown as '{value}'. {suggest(value, choices)}")
    if top is not None and top < 1:
        raise InputError(f"`top` must be at least 1, not {top}.")


def _tables(state: RunState, by: By, rows: list[Row]) -> list[Table]:
    if by == "summary":
        return report.summary_tables(state, rows)
    if by == "comparison":
        return [report.comparison_table(rows)]
    if by == "effect":
        return [report.effect_table(state, rows)]
    return [{"job": report.job_table, "config": report.config_table, "epoch": report.epoch_table}[by](state, rows)]


def _typeset(tables: list[Table], format: Format, width: int | None) -> str:
    if format == "table":
        return _as_text(tables, width or _terminal_width(sys.maxsize))
    return "\n\n".join(map(as_markdown if format == "markdown" else as_latex, tables))


def closing_report(state: RunState, width: int | None = None) -> str:
    return _as_text(_closing_tables(state), width or _terminal_width(PROSE_WIDTH))


def closing_html(state: RunState) -> str:
    """For a notebook."""
    return "\n".join(map(as_html, _closing_tables(state)))


def _closing_tables(state: RunState) -> list[Table]:
    """The best configs, the summary with its notes, the comparison of algorithms, notes and failures."""
    if not (rows := summary(state)):
        return [Table(NO_JOBS, [])]
    tables = [*report.summary_tables(state, rows), report.run_notes(state), report.failures(state)]
    if len(state.configs) > len(rows):
        best = _rows(state, "config", max(2, BEST_CONFIGS // len(rows)))
        tables.insert(0, report.best_configs(state, best, rows))
    return tables


def _rows(state: RunState, by: By, top: int | None, metric: str | None = None) -> list[Row]:
    if by == "comparison":
        return comparison(state, metric)
    if by == "effect":
        return by_effect(state, metric)
    if by == "config":
        return by_config(state, top=top)
    rows = {"summary": summary, "job": by_job, "epoch": by_epoch}[by](state)
    if top is None or by == "summary":
        return rows
    if by == "job":
        return _best_jobs(state, rows)[:top]
    best = {row["job"] for row in _rows(state, "job", top)}
    return [row for row in rows if row["job"] in best]


def _best_jobs(state: RunState, rows: list[Row]) -> list[Row]:
    sign = -1 if state.higher_is_better(state.select) else 1

    def badness(row: Row) -> float:
        score = row["metrics"].get(state.select, math.nan)
        return sign * score if math.isfinite(score) else math.inf

    return sorted(rows, key=badness)


def _terminal_width(otherwise: int) -> int:
    return shutil.get_terminal_size((otherwise, 0)).columns if sys.stdout.isatty() else otherwise


def _as_text(tables: list[Table], width: int) -> str:
    return "\n\n\n".join(filter(None, (as_text(table, width) for table in tables)))
