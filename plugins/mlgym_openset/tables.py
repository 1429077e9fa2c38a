"""The thesis's tables: measured figures from run folders, beside the published ones."""

import math
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

import mlgym
from mlgym_openset.measures import best_and_weak, bin_errors, delta_ce, random_scores
from mlgym_openset.selected import Model, Selected, selected

RANDOM = "BASE"
_NAMES = {"inlier_f1": "F1", "classwise_ece": "CECE", "brier": "Brier", "delta_ce": "ΔCE"}


@dataclass(frozen=True)
class Table:
    """One entry of published.yaml."""

    title: str
    columns: list[str]
    figures: dict[str, dict[str, list[float | None]]]
    methods: dict[str, dict[str, str]] = field(default_factory=dict)
    weak: float | None = None  # points below the best AUROC


@dataclass(frozen=True)
class Cell:
    """In per cent."""

    published: float | None
    measured: float | None = None
    deviation: float | None = None

    def __str__(self) -> str:
        measured = "–" if self.measured is None else f"{self.measured:.1f}"
        spread = "" if self.deviation is None else f" ± {self.deviation:.1f}"
        return measured + spread + ("" if self.published is None else f" ({self.published:.1f})")


Cells = dict[str, dict[str, list[Cell]]]  # by config and method


@cache
def published() -> dict[str, Table]:
    tables = yaml.safe_load(files(__package__).joinpath("published.yaml").read_text("utf-8"))
    return {name: Table(**table) for name, table in tables.items()}


def measure(table: Table, runs: Path) -> Cells:
    """Each config's run is the folder of its name in `runs`."""
    cells: Cells = {}
    for config, rows in table.figures.items():
        chosen = selected(mlgym.load(runs / config)) if (runs / config).is_dir() else []
        by_algorithm = {entry.summary["algorithm"]: entry for entry in chosen}
        cells[config] = {}
        for method, figures in rows.items():
            names = table.methods.get(method, {})
            entry = by_algorithm.get(names.get("algorithm", method.lower()))
            if method == RANDOM:
                entry = next((entry for entry in chosen if isinstance(entry.summary["positive"], str)), None)
            cells[config][method] = [
                Cell(figure, *(_scores(entry, column, names, method == RANDOM) if entry else ()))
                for column, figure in zip(table.columns, figures, strict=True)
            ]
    return cells


def _scores(entry: Selected, column: str, names: dict[str, str], random: bool) -> tuple[float | None, ...]:
    if column == "delta_ce":
        return (100 * fmean(map(_delta_ce, entry.models)),)
    split, metric = column.split("/")
    key = f"{split}/{names.get(metric, metric)}"
    if not _is_number(mean := entry.summary.get(key)):
        return ()
    if random:
        targets = [model.results.predictions(model.job, split).target for model in entry.models]
        base_rate = fmean((target == entry.summary["positive"]).mean() for target in targets)
        return (100 * random_scores(base_rate)[metric.removeprefix("inlier_")],)
    deviation = entry.summary[f"{key}_deviation"]
    return 100 * float(mean or 0), 100 * deviation if _is_number(deviation) else None


def _is_number(value: Any) -> bool:
    return value is not None and not math.isnan(value)


def _delta_ce(model: Model) -> float:
    errors = {
        name: bin_errors(model(batch.x)["probabilities"][:, batch.data.positive], batch.positive)
        for name, batch in model.splits.items()
    }
    return delta_ce(errors.pop("test"), list(errors.values()))


def counts(table: Table, cells: Cells, side: str) -> dict[str, tuple[int, int]]:
    """Best and weak results of one side, `measured` or `published`, over the AUROC cells that have both figures."""
    contests = [
        {
            method: round(getattr(row[index], side), 1)
            for method, row in rows.items()
            if method != RANDOM and None not in (row[index].measured, row[index].published)
        }
        for rows in cells.values()
        for index, column in enumerate(table.columns)
        if column.endswith("/auroc")
    ]
    return best_and_weak(contests, table.weak or 0)


def markdown(table: Table, cells: Cells) -> str:
    if len(table.columns) == 1:
        methods = next(iter(cells.values()))
        grid = _grid(["Method", *cells], [[name, *(rows[name][0] for rows in cells.values())] for name in methods])
    else:
        lines = [
            ["" if index else config, method, *row]
            for config, rows in cells.items()
            for index, (method, row) in enumerate(rows.items())
        ]
        grid = _grid(["Config", "Method", *map(_heading, table.columns)], lines)
    ours, theirs = counts(table, cells, "measured"), counts(table, cells, "published")
    if table.weak is None or not ours:
        return grid
    tally = [
        [f"{name} AUROC", *(f"{ours[method][index]} ({theirs[method][index]})" for method in ours)]
        for index, name in enumerate(["Best", "Weak"])
    ]
    return f"{grid}\n\n{_grid(['Count', *ours], tally)}"


def _heading(column: str) -> str:
    split, _, metric = column.rpartition("/")
    return f"{split} {_NAMES.get(metric, metric.upper())}".strip()


def _grid(header: list[str], rows: list[Any]) -> str:
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
