"""What is read from a job's stored files."""

from typing import Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from mlboard.schema.runs import Params


class RocCurve(TypedDict):
    label: str
    x: list[float]
    y: list[float]
    area: float


class Calibration(TypedDict):
    of: str
    predicted: list[float]
    observed: list[float]
    rows: list[int]


class Fit(TypedDict):
    target: str
    finite: int
    row: list[int]
    actual: list[float]
    predicted: list[float]
    residual: list[float]


class SplitReport(TypedDict):
    split: str
    rows: int
    labels: list[str]
    confusion: list[list[int]] | None
    label_counts: list[list[int]] | None  # with several labels a row: TP, FP, FN and TN of each
    label_scores: list[dict[str, float]] | None
    roc: list[RocCurve]
    rounded: bool  # format 1 stored probabilities in half precision
    calibration: Calibration | None
    fits: list[Fit]


class CellRows(TypedDict):
    total: int
    row: list[int]
    confidence: NotRequired[list[float | None]]
    of_actual: NotRequired[list[float | None]]
    score: NotRequired[list[float | None]]


class LoggedQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(default=None, description="By default the first.")
    jobs: list[str] | None = Field(default=None, description="By default all.")
    limit: int = Field(default=8, ge=1, le=100, description="The most jobs, best configs first.")


class LoggedEntry(TypedDict):
    epoch: int | None  # None after training
    kind: Literal["image", "text", "file"]
    key: str


class LoggedJob(TypedDict):
    job: str
    config: str
    role: str
    params: Params
    fold: int | None
    entries: list[LoggedEntry]


class Logged(TypedDict):
    names: list[str]
    name: str | None
    total: int
    jobs: list[LoggedJob]
