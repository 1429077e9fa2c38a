"""Lays the comparison of several runs out as tables for people."""

from dataclasses import replace

from mlgym.reports.across_runs import Runs
from mlgym.reports.cells import counted, progress, spreads
from mlgym.reports.report import comparison_table, param_columns, plain_column
from mlgym.reports.scores import Row
from mlgym.reports.typeset import Column, Table

SHOWN_PAIRS = 10


def listing(runs: Runs, rows: list[Row]) -> Table:
    """A line for each row of the summaries, with its test scores or, where it has none, those that selected it."""
    lines = [row | _headline(row) for row in rows]
    names = list({name: None for line in lines for name in line["metrics"]})
    names.sort(key=lambda name: name == "loss")
    higher_is_better = {name: any(state.higher_is_better(name) for state in runs.values()) for name in names}
    several_groups = len({row["group"] for row in rows}) > 1
    columns = [
        plain_column(lines, "run", key=True),
        *param_columns(lines, "experiment_params", key=True),
        plain_column(lines, "algorithm", key=True),
        *([plain_column(lines, "group", numeric=True)] if several_groups else []),
        plain_column(lines, "validation"),
        plain_column(lines, "configs", numeric=True),
        Column("status", list(map(progress, lines))),
        plain_column(lines, "split"),
        *(Column(name, _scores(lines, name, higher_is_better[name]), numeric=True) for name in names),
    ]
    notes = [
        "Rows of different groups are not comparable: their data, folds or positive class differ."
    ] * several_groups
    notes += [f"{run} has no jobs yet." for run, state in runs.items() if not state.jobs]
    return Table(counted(len(runs), "run"), columns, notes)


def _scores(lines: list[Row], name: str, higher_is_better: bool) -> list[str]:
    """Each group has its notation, since its targets have their units."""
    scores = {
        group: [line["metrics"].get(name) for line in lines if line["group"] == group]
        for group in {line["group"] for line in lines}
    }
    cells = {group: iter(spreads(found, higher_is_better)) for group, found in scores.items()}
    return [next(cells[line["group"]]) for line in lines]


def _headline(row: Row) -> Row:
    selection = {} if row["validation"] == "nested_cv" else row["selection"]
    for scores, label in ((row["test"], ""), (row["refit"], " (refit)"), (selection, " (selection)")):
        if scores:
            split = min(
                (metric.rpartition("/")[0] for metric in scores), key=lambda split: split not in ("test", "val")
            )
            found = {
                metric.removeprefix(f"{split}/"): score
                for metric, score in scores.items()
                if metric.startswith(f"{split}/")
            }
            return {"split": split + label, "metrics": found}
    return {"split": None, "metrics": {}}


def tests(pairs: list[Row]) -> Table:
    table = comparison_table([pair | {"experiment_params": {}} for pair in pairs if pair["comparable"]])
    columns = [replace(column, header="runs") if column.header == "algorithms" else column for column in table.columns]
    comparable = {(pair["first_run"], pair["second_run"]) for pair in pairs if pair["comparable"]}
    apart = {(pair["first_run"], pair["second_run"]): pair["reason"] for pair in pairs if not pair["comparable"]}
    notes = [
        f"{first} and {second} are {why}."
        for (first, second), why in apart.items()
        if (first, second) not in comparable
    ]
    if len(notes) > SHOWN_PAIRS:
        notes = [f"{len(notes):,} pairs of runs are not comparable. `--by comparison --format csv` says why."]
    return Table("Comparison of runs" if pairs else "", columns, table.notes + notes)
