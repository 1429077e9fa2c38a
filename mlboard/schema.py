"""The shapes of the API's requests and answers. The frontend's types are generated from them."""

from typing import Any, Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from mlgym.runs.state import Status

Number = float | Literal["NaN", "Infinity", "-Infinity"]
Params = dict[str, Any]


class Overview(TypedDict):
    id: str
    name: str
    status: Literal["running", "done", "failed", "interrupted", "queued", "unreadable"]
    error: str | None
    counts: dict[str, int]
    progress: float
    seconds: float
    seconds_left: float | None
    updated: float
    select: str
    best: float | None


class Note(TypedDict):
    time: float
    text: str


class RunDetail(Overview):
    events: int
    configs: int
    curve_metrics: list[str]
    trial_metrics: list[str]
    higher_is_better: dict[str, bool]
    params: list[str]
    notes: list[Note]


class JobRow(TypedDict):
    job: str
    status: Status
    params: Params
    fold: int | None
    epoch: int | None
    metrics: dict[str, Number]
    latest: NotRequired[dict[str, Number]]
    seed: int
    role: str
    outer: int | None
    config: str
    trained: int
    epochs: int
    progress: float
    dropped: bool
    device: str | None
    error: str | None
    seconds: float
    fast_paths: dict[str, str]
    inexact: str | None


class Spread(TypedDict):
    mean: Number
    deviation: Number | None
    count: int


class Tally(TypedDict):
    status: str
    done: int
    failed: int
    expected: int


class ConfigRow(Tally):
    config: str
    experiment: str
    algorithm: str | None
    params: Params
    rank: int | None
    selected: bool
    metrics: dict[str, Spread]
    seconds: float


class ConfigDetail(TypedDict):
    blueprint: Params
    metrics: dict[str, Spread]


class OuterFold(Tally):
    outer: int
    config: str | None
    params: Params
    test: dict[str, Spread]


class Summary(Tally):
    experiment: str
    experiment_params: Params
    algorithm: str | None
    validation: str
    provisional: bool
    configs: int
    config: str | None
    params: Params
    selection: dict[str, Spread]
    test: dict[str, Spread]
    refit: dict[str, Spread]
    outer_folds: list[OuterFold]
    seeds: int
    positive: Any
    base_rate: float | None
    averages: dict[str, str]
    ruled_out: int
    tied: int
    notes: list[str]


class AlgorithmPair(TypedDict):
    experiment: str
    metric: str
    first: str
    second: str
    difference: float | None
    low: float | None
    high: float | None
    p_adjusted: float | None
    reason: str | None


class StoredFile(TypedDict):
    key: str
    bytes: int


class JobFile(TypedDict):
    key: str
    holds: str
    bytes: int | None


class JobDetail(JobRow):
    blueprint: Params
    data: Params
    sizes: dict[str, int]
    stack_size: int | None
    alone_because: str | None
    provenance: Params
    code: dict[str, str]
    storage: str | None
    files: list[JobFile]


class RocCurve(TypedDict):
    label: str
    x: list[float]
    y: list[float]
    area: float


class SplitReport(TypedDict):
    split: str
    rows: int
    labels: list[str]
    confusion: list[list[int]] | None
    label_counts: list[list[int]] | None  # with several labels a row: TP, FP, FN and TN of each
    roc: list[RocCurve]


class CurveQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    metric: str
    jobs: list[str] | None = Field(None, description="By default all.")
    group: str = Field("job", pattern="^(job|config|param:.+)$")
    limit: int = Field(100, ge=1, le=100_000, description="The most lines, best configs first.")
    smoothing: float = Field(0.0, ge=0, lt=1)
    first: int | None = Field(None, ge=1)
    last: int | None = Field(None, ge=1)
    points: int = Field(1000, ge=2, le=100_000, description="The most points of a line. Thinning keeps extremes.")


class Series(TypedDict):
    place: int
    params: Params
    role: str
    jobs: int
    job: NotRequired[str]
    config: NotRequired[str]
    fold: NotRequired[int | None]
    values: list[float | None]
    low: NotRequired[list[float | None]]
    high: NotRequired[list[float | None]]


class Curves(TypedDict):
    epochs: list[int]
    series: list[Series]
    total: int
