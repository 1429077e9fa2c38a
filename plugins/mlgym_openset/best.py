"""The thesis's best figure for each set-up and score, beside this project's best procedure and plain baselines."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from mlgym_openset.figures import Figures, Scores
from mlgym_openset.tables import RANDOM, Cell, Table, grid, heading, published

_TABLES = ("3.2", "3.4", "4.3", "4.4", "5.2", "5.3", "6.2")
_BASELINES = {"neighbour_distance": "Neighbours", "lightgbm": "Boosting", "mlp": "MLP"}


@dataclass(frozen=True)
class Contest:
    setup: str
    column: str
    method: str  # the thesis's best
    cell: Cell  # ours against that method's published figure
    baselines: list[Cell]

    @property
    def kind(self) -> str:
        is_table = "kdd" in self.setup or "arrhythmia" in self.setup
        return "Images" if "mnist" in self.setup else "Tables" if is_table else "Texts"

    @property
    def ranks_a_split(self) -> bool:
        """The one score by which a split is judged: AUROC, or AUPR where the thesis gives no other."""
        return self.column.endswith("/aupr" if self.setup.startswith("toxicity") else "/auroc")


def configs() -> set[str]:
    return {_config(published()[name], setup) for name in _TABLES for setup in published()[name].figures}


def _config(table: Table, setup: str) -> str:
    return f"beat-{table.config(setup).removesuffix('-sae')}"  # Tables 3.2 and 3.4 share their set-ups


def contests(measured: Mapping[str, Figures]) -> list[Contest]:
    """Those that have a figure on both sides, with each set-up's together."""
    tables = [published()[name] for name in _TABLES]
    found = [one for table in tables for setup in table.figures for one in _contests(table, setup, measured)]
    setups = [one.setup for one in found]
    return sorted(found, key=lambda one: setups.index(one.setup))


def _contests(table: Table, setup: str, measured: Mapping[str, Figures]) -> Iterator[Contest]:
    algorithms = measured.get(_config(table, setup), Figures("", {})).algorithms
    ours = algorithms.get("ensemble", {})
    for index, column in enumerate(table.columns):
        score = table.score(setup, "", column)
        rows = table.figures[setup].items()
        rivals = {method: figure for method, row in rows if method != RANDOM and (figure := row[index]) is not None}
        if rivals and score in ours:
            method = max(rivals, key=rivals.__getitem__)
            baselines = [_cell(algorithms.get(name, {}), score) for name in _BASELINES]
            mean, *deviation = ours[score]
            cell = Cell(rivals[method], mean, deviation[0] if deviation else None)
            yield Contest(setup, column, method, cell, baselines)


def _cell(scores: Scores, score: str) -> Cell:
    return Cell(None, scores[score][0] if score in scores else None)


def markdown(found: list[Contest]) -> str:
    lines = [
        [
            "" if index else setup,
            heading(one.column),
            f"{one.cell.published:.1f} ({one.method})",
            str(Cell(None, one.cell.measured, one.cell.deviation)),
            f"{one.cell.lead:+.1f}",
            *one.baselines,
        ]
        for setup, group in groupby(found, lambda one: one.setup)
        for index, one in enumerate(group)
    ]
    return grid(["Set-up", "Score", "Thesis's best", "Ours", "Lead", *_BASELINES.values()], lines)


def counts(found: list[Contest]) -> str:
    """Many best figures are above 99, so here only figures that print the same are level."""
    groups = {kind: [one for one in found if one.kind == kind] for kind in ("Texts", "Tables", "Images")}
    lines = [
        [kind, _tally([one for one in group if one.ranks_a_split]), _tally(group)]
        for kind, group in (groups | {"All": found}).items()
    ]
    return grid(["Ahead / level / behind", "Splits, by AUROC (toxicity: AUPR)", "All scores"], lines)


def _tally(found: list[Contest]) -> str:
    leads = [one.cell.lead or 0 for one in found]
    return f"{sum(lead > 0 for lead in leads)} / {leads.count(0)} / {sum(lead < 0 for lead in leads)}"
