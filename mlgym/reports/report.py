"""Lays result rows out as tables for people."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from mlgym.reports.cells import counted, figure, figures, is_ordinary, progress, setting, settings, spreads
from mlgym.reports.comparison import comparison
from mlgym.reports.lead import lead
from mlgym.reports.notes import repeats, summary_notes
from mlgym.reports.scores import Row
from mlgym.reports.summary import SCHEMES, is_scored
from mlgym.reports.typeset import Column, Table
from mlgym.runs.failures import headline
from mlgym.runs.log import LOG_NAME
from mlgym.runs.state import RunState

SHOWN_FAILURES = 5
SHOWN_NOTES = 8


def job_table(state: RunState, rows: list[Row]) -> Table:
    rows = [row | {"status": "dropped"} if row["dropped"] else row for row in rows]
    roles = len({row["role"] for row in rows}) > 1
    columns = [plain_column(rows, "job", key=True), plain_column(rows, "status"), *param_columns(rows)]
    columns += [
        plain_column(rows, name, numeric=name != "role") for name in ["role"] * roles + ["outer", "fold", "epoch"]
    ]
    return Table("", columns + score_columns(state, rows, figures))


def epoch_table(state: RunState, rows: list[Row]) -> Table:
    keys = [plain_column(rows, "job", key=True), plain_column(rows, "epoch", key=True, numeric=True)]
    return Table("", keys + score_columns(state, rows, figures))


def config_table(state: RunState, rows: list[Row]) -> Table:
    keys = [plain_column(rows, "config", key=True), plain_column(rows, "rank", key=True, numeric=True)]
    jobs = Column("jobs", [str(row["done"]) for row in rows], numeric=True)
    return Table("", [*keys, *param_columns(rows), jobs, _status(rows), *score_columns(state, rows, spreads)])


def effect_table(state: RunState, rows: list[Row]) -> Table:
    shares = Column("share", [f"{row['share']:.0%}" for row in rows], numeric=True)
    status = Column("status", ["provisional" * row["provisional"] for row in rows])
    notes = [f"The share of the variance of {rows[0]['metric']} between configs that a parameter explains alone (η²)."]
    if is_scored(rows[0]["metric"]):
        notes.append("Choosing a config by these rows spoils its test score.")
    notes += dict.fromkeys(": ".join(filter(None, [row["algorithm"], row["note"]])) for row in rows if row["note"])
    return Table("", [*_subject_columns(rows), plain_column(rows, "param", key=True), shares, status], notes)


def best_configs(state: RunState, rows: list[Row], summary: list[Row]) -> Table:
    """Validation scores only: a test score beside each config would invite choosing by it."""
    rows = [row | {"metrics": {k: v for k, v in row["metrics"].items() if k.startswith("val/")}} for row in rows]
    ranks = Column("rank", [str(row["rank"] or "-") for row in rows], numeric=True, key=True)
    over = {repeats(state, row, "trial") for row in summary}
    which = "Configs" if len(rows) == len(state.configs) else f"The best {len(rows)} of {len(state.configs):,} configs"
    title = f"{which} by {state.select}" + (f", over {min(over)}" if len(over) == 1 and min(over) else "")
    columns = [ranks, *param_columns(rows), _status(rows), *score_columns(state, rows, spreads, optional=True)]
    is_decided = len(summary) == 1 and not summary[0]["provisional"]
    note = lead(state, list(state.jobs.values())) if is_decided else ""
    return Table(title, columns, [note] if note else [])


def summary_tables(state: RunState, summary: list[Row]) -> list[Table]:
    """The scores, what was chosen, and the comparison of algorithms, as far as each has something to say."""
    tables = [_choices(state, summary), _estimates(state, summary), comparison_table(comparison(state))]
    return [table for table in tables if table.filled or table.notes]


def failures(state: RunState) -> Table:
    """Each distinct error's first line, with how many jobs it stopped."""
    failed = [(job.id, headline(job.error)) for job in state.jobs.values() if job.error and not job.result]
    errors, example = Counter(error for _, error in failed), {error: job for job, error in reversed(failed)}
    notes = [
        f"{counted(count, 'job')} ({example[error]}{', …' if count > 1 else ''}): {error[:500]}"
        for error, count in errors.most_common(SHOWN_FAILURES)
    ]
    if len(errors) > SHOWN_FAILURES:
        notes.append(
            f"{counted(len(errors) - SHOWN_FAILURES, 'other error')}. `--by job --format json` has all in full."
        )
    return Table(f"{counted(len(failed), 'job')} failed" if failed else "", [], notes)


def run_notes(state: RunState) -> Table:
    """What the run said while it trained, each once, and why any warm start would not be exact."""
    notes = list(dict.fromkeys(note["text"] for note in state.notes))
    if len(notes) > SHOWN_NOTES:
        notes = [*notes[-SHOWN_NOTES:], f"{LOG_NAME} and the board have {len(notes) - SHOWN_NOTES:,} more."]
    inexact = Counter(job.result.inexact for job in state.jobs.values() if job.result and job.result.inexact)
    notes += [f"A warm start of {counted(count, 'job')} is not bit for bit: {why}" for why, count in inexact.items()]
    return Table("Notes" if notes else "", [], notes)


def _estimates(state: RunState, summary: list[Row]) -> Table:
    lines: list[Row] = []
    for row in summary:
        by_split: dict[str, Row] = {}
        selection = {} if row["validation"] == "nested_cv" else row["selection"]
        for scores, label in ((selection, " (selection)"), (row["test"], ""), (row["refit"], " (refit)")):
            for metric in sorted(scores, key=lambda metric: not metric.startswith("test/")):
                split, _, name = metric.rpartition("/")
                by_split.setdefault(split + label, {})[name] = scores[metric]
        if not by_split or (row["outer_folds"] and not row["test"]):
            lines.append(row | {"split": "test" if row["outer_folds"] else "val", "metrics": {}})
        status = "provisional" if row["provisional"] else None
        lines += [row | {"split": split, "metrics": scores, "status": status} for split, scores in by_split.items()]
    title = f"Results of {' and '.join(dict.fromkeys(map(_validation, summary)))}"
    if _has_one_choice(summary) and (params := _tuned(summary[0])):
        title += f", for {settings(params)}"
    columns = [*_subject_columns(lines), plain_column(lines, "split", key=True), plain_column(lines, "status")]
    return Table(title, columns + score_columns(state, lines, spreads), summary_notes(state, summary))


def _validation(row: Row) -> str:
    if row["validator"] == "given":
        return "the data's own splits"
    return SCHEMES[row["validation"]] + ("" if row["validator"] in SCHEMES else f" ({row['validator']})")


def _has_one_choice(summary: list[Row]) -> bool:
    return len(summary) == 1 and not summary[0]["outer_folds"]


def _choices(state: RunState, summary: list[Row]) -> Table:
    tested, lines = f"test/{state.select.rpartition('/')[2]}", []
    for row in [] if _has_one_choice(summary) else summary:
        for fold in row["outer_folds"]:
            lines.append(row | fold | {"for": f"outer fold {fold['outer']}", "status": progress(fold)})
        if row["config"] and row["configs"] > 1:
            status = "provisional" if row["provisional"] else ""
            lines.append(row | {"for": "final model" if row["outer_folds"] else "", "test": {}, "status": status})
    lines = [line | {"params": _tuned(line)} for line in lines]
    scores = Column(
        tested, spreads([line["test"].get(tested) for line in lines], state.higher_is_better(tested)), numeric=True
    )
    columns = [
        *_subject_columns(lines),
        plain_column(lines, "for", key=True),
        *param_columns(lines),
        scores,
        plain_column(lines, "status"),
    ]
    return Table("Selected configs", columns)


def _tuned(row: Row) -> dict[str, Any]:
    """The params that were chosen, without those that name the experiment or the algorithm."""
    params = {name: value for name, value in row["params"].items() if name not in row["experiment_params"]}
    return {name: value for name, value in params.items() if row["algorithm"] is None or value != row["algorithm"]}


def comparison_table(rows: list[Row]) -> Table:
    tested = [row for row in rows if row["p"] is not None]
    adjusted = any(row["p"] != row["p_adjusted"] for row in tested)
    # A difference near zero needs no more digits than its interval has.
    ordinary = all(is_ordinary(max(abs(row[key] or 0) for key in ("difference", "low", "high"))) for row in rows)
    intervals = [
        " to ".join(figure(row[end], ordinary) for end in ("low", "high") if row[end] is not None) for row in rows
    ]
    ps = ["no test" if (p := row["p_adjusted"]) is None else f"{p:.4f}" if p >= 1e-4 else "< 0.0001" for row in rows]
    columns = [
        *param_columns(rows, "experiment_params", key=True),
        Column("algorithms", [f"{row['first']} − {row['second']}" for row in rows], key=True),
        plain_column(rows, "metric", key=True),
        Column("difference", [figure(row["difference"], ordinary) for row in rows], numeric=True),
        Column("95% interval", intervals, numeric=True),
        Column("p (Holm)" if adjusted else "p", ps, numeric=True),
    ]
    notes = [f"No test: {reason}." for reason in dict.fromkeys(row["reason"] for row in rows) if reason]
    if tested:
        notes.insert(0, "Paired t-test over folds, corrected for overlapping training rows (Nadeau and Bengio).")
    if any(row["metric"].startswith("val/") for row in rows):
        notes.append("These are selection scores, which favour the algorithm with more configs. nested_cv is fair.")
    return Table("Comparison of algorithms", columns, notes)


def _subject_columns(rows: list[Row]) -> list[Column]:
    return [*param_columns(rows, "experiment_params", key=True), plain_column(rows, "algorithm", key=True)]


def plain_column(rows: list[Row], name: str, **style: bool) -> Column:
    return Column(name, ["" if row[name] is None else str(row[name]) for row in rows], **style)


def _status(rows: list[Row]) -> Column:
    return Column("status", [progress(row) for row in rows])


def param_columns(rows: list[Row], entry: str = "params", key: bool = False) -> list[Column]:
    return [
        Column(name, [setting(row[entry][name]) if name in row[entry] else "" for row in rows], key=key)
        for name in _names(row[entry] for row in rows)
    ]


def score_columns(
    state: RunState, rows: list[Row], show: Callable[[Any, bool], list[str]], optional: bool = False
) -> list[Column]:
    """A column for each metric, with the one that selects first."""
    leading = (state.select, state.select.rpartition("/")[2])
    return [
        Column(
            name,
            show([row["metrics"].get(name) for row in rows], state.higher_is_better(name)),
            numeric=True,
            optional=optional and name not in leading,
        )
        for name in sorted(_names(row["metrics"] for row in rows), key=lambda name: name not in leading)
    ]


def _names(entries: Iterable[Row]) -> list[str]:
    return list({name: None for entry in entries for name in entry})
