"""The thesis's tables: measured figures beside the published ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from mlgym_openset.figures import Figures
from mlgym_openset.measures import best_and_weak

RANDOM = "BASE"
FAR = 3  # points
LOWER_IS_BETTER = ("classwise_ece", "brier", "delta_ce")
_NAMES = {"inlier_f1": "F1", "classwise_ece": "CECE", "brier": "Brier", "delta_ce": "ΔCE"}


@dataclass(frozen=True)
class Table:
    """One entry of published.yaml."""

    title: str
    columns: list[str]
    figures: dict[str, dict[str, list[float | None]]]
    methods: dict[str, dict[str, str]] = field(default_factory=dict)
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    weak: float | None = None  # points below the best AUROC

    def config(self, setup: str) -> str:
        """The config whose run holds a set-up's scores."""
        return self.sources.get(setup, {}).get("config", setup)

    def score(self, setup: str, method: str, column: str) -> str:
        """The name that a cell's score has in that run."""
        split, slash, metric = column.rpartition("/")
        pattern = self.sources.get(setup, {}).get("score", split + slash + "{metric}")
        return pattern.format(split=split, metric=self.methods.get(method, {}).get(metric, metric))

    @property
    def configs(self) -> list[str]:
        return list(dict.fromkeys(map(self.config, self.figures)))


@dataclass(frozen=True)
class Cell:
    """In per cent."""

    published: float | None
    measured: float | None = None
    deviation: float | None = None
    direction: int = 1  # -1 where lower is better, and 0 for a random classifier, which is never ahead or behind

    @property
    def lead(self) -> float | None:
        """The points by which the measured figure is the better one, as both are printed."""
        if self.published is None or self.measured is None or not self.direction:
            return None
        return round(self.direction * (round(self.measured, 1) - round(self.published, 1)), 1)

    def __str__(self) -> str:
        text = "–" if self.measured is None else f"{self.measured:.1f}"
        text = f"**{text}**" if (self.lead or 0) < -FAR else text
        text += "" if self.deviation is None else f" ± {self.deviation:.1f}"
        return text + ("" if self.published is None else f" ({self.published:.1f})")


Cells = dict[str, dict[str, list[Cell]]]  # by config and method


@cache
def published() -> dict[str, Table]:
    tables = yaml.safe_load(files(__package__).joinpath("published.yaml").read_text("utf-8"))
    return {name: Table(**table) for name, table in tables.items()}


def fill(table: Table, measured: Mapping[str, Figures]) -> Cells:
    """`measured` is by the config's name, and may lack some."""
    return {
        setup: {method: _row(table, setup, method, measured.get(table.config(setup))) for method in rows}
        for setup, rows in table.figures.items()
    }


def _row(table: Table, setup: str, method: str, figures: Figures | None) -> list[Cell]:
    algorithm = table.methods.get(method, {}).get("algorithm", method.lower())
    scores = figures.algorithms.get(algorithm, {}) if figures else {}
    cells = []
    for column, figure in zip(table.columns, table.figures[setup][method], strict=True):
        mean, deviation = [*scores.get(table.score(setup, method, column), []), None, None][:2]
        direction = 0 if method == RANDOM else -1 if column.endswith(LOWER_IS_BETTER) else 1
        cells.append(Cell(figure, mean, deviation, direction))
    return cells


def counts(table: Table, cells: Cells, side: str) -> dict[str, tuple[int, int]]:
    """Best and weak results of one side, `measured` or `published`, over the AUROC cells that have both figures."""
    contests = [
        {method: round(getattr(row[index], side), 1) for method, row in rows.items() if row[index].lead is not None}
        for rows in cells.values()
        for index, column in enumerate(table.columns)
        if column.endswith("/auroc")
    ]
    return best_and_weak(contests, table.weak or 0)


def markdown(table: Table, cells: Cells) -> str:
    if len(table.columns) == 1:
        methods = next(iter(cells.values()))
        text = grid(["Method", *cells], [[name, *(rows[name][0] for rows in cells.values())] for name in methods])
    else:
        lines = [
            ["" if index else config, method, *row]
            for config, rows in cells.items()
            for index, (method, row) in enumerate(rows.items())
        ]
        text = grid(["Config", "Method", *map(heading, table.columns)], lines)
    ours, theirs = counts(table, cells, "measured"), counts(table, cells, "published")
    if table.weak is None or not ours:
        return text
    tally = [
        [name, *(f"{ours[method][index]} ({theirs[method][index]})" for method in ours)]
        for index, name in enumerate(["Best AUROC", f"{table.weak} points or more below the best"])
    ]
    return f"{text}\n\n{grid(['Count', *ours], tally)}"


def heading(column: str) -> str:
    split, _, metric = column.rpartition("/")
    return f"{split} {_NAMES.get(metric, metric.upper())}".strip()


def grid(header: list[str], rows: list[Any]) -> str:
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
