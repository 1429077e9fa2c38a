"""Configs side by side, and runs side by side."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from mlboard.schema.runs import ConfigRow, Difference


class AnalysisQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    subject: int = Field(default=0, ge=0, description="A row of the summary.")
    metric: str | None = Field(default=None, description="By default the one that selects.")
    only: list[str] = Field(default=[], description="Levels to keep to, each as name=label.")
    across: str | None = None
    down: str | None = None


class Standing(ConfigRow):
    provisional: bool
    diverged: int
    kept: bool  # by `only`
    score: float | None  # that the charts compare
    levels: list[int]  # one for each factor, as are the next
    positions: list[float]


class Factor(TypedDict):
    name: str
    labels: list[str]


class Effect(TypedDict):
    param: str
    share: float
    labels: list[str]
    means: list[float | None]


class HeatCell(TypedDict):
    best: float
    mean: float
    count: int


class Heat(TypedDict):
    across: str
    down: str
    cells: list[list[HeatCell | None]]


class SearchProgress(TypedDict):
    outer: int | None
    scores: list[float | None]
    best: list[float | None]


class Analysis(TypedDict):
    metric: str
    configs: list[Standing]
    factors: list[Factor]
    effects: list[Effect]
    heat: Heat | None
    provisional: bool
    epoch: int | None
    note: str
    searches: list[SearchProgress]


class TextColumn(TypedDict):
    header: str
    cells: list[str]
    numeric: bool


class TextTable(TypedDict):
    title: str
    columns: list[TextColumn]
    notes: list[str]


class CodeChange(TypedDict):
    run: str
    file: str
    change: Literal["changed", "added", "removed"]
    lines: list[str]


class SideBySide(TypedDict):
    runs: list[str]
    tables: list[TextTable]
    metrics: list[str]
    select: str
    config: list[Difference]
    environment: list[Difference]
    code: list[CodeChange]
