"""Curves by epoch."""

from typing import NotRequired

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from mlboard.schema.runs import Params


class LineChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    jobs: list[str] | None = Field(default=None, description="By default all.")
    group: str = Field(default="job", pattern="^(job|config|param:.+)$")
    limit: int = Field(default=100, ge=1, le=100_000, description="The most lines, best configs first.")


class LineOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    smoothing: float = Field(default=0.0, ge=0, lt=1)
    first: int | None = Field(default=None, ge=1)
    last: int | None = Field(default=None, ge=1)
    points: int = Field(default=1000, ge=2, le=100_000, description="The most points of a line. Spikes are kept.")


class CurveQuery(LineChoice, LineOptions):
    metric: str


class OverlayQuery(LineOptions):
    metric: str


class LegendQuery(LineChoice):
    metrics: list[str]
    listed: int = Field(default=100, ge=1, description="The most lines to describe.")


class Line(TypedDict):
    key: str
    place: int
    params: Params
    role: str
    jobs: int
    diverged: bool
    dropped: int  # how many of its jobs, as is the next
    stopped: int
    label: NotRequired[str]
    job: NotRequired[str]
    config: NotRequired[str]
    fold: NotRequired[int | None]


class Series(Line):
    values: list[float | None]
    logged: NotRequired[list[float | None]]  # before smoothing
    low: NotRequired[list[float | None]]
    high: NotRequired[list[float | None]]
    counts: NotRequired[list[int]]  # the jobs in each epoch's mean


class Curves(TypedDict):
    epochs: list[int]
    series: list[Series]
    total: int
    limits: list[float] | None  # the span of the lines that would not flatten the others


class Legend(TypedDict):
    lines: list[Line]
    shown: int
    total: int
