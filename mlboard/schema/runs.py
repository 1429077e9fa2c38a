"""Runs, their configs and their jobs."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from mlgym.runs.state import Status

Number = float | Literal["NaN", "Infinity", "-Infinity"]
Params = dict[str, Any]


class Overview(TypedDict):
    id: str
    name: str
    config_name: str | None
    status: Literal["running", "done", "failed", "interrupted", "queued", "unreadable"]
    error: str | None
    counts: dict[str, int]
    outcomes: dict[str, int]
    progress: float
    seconds: float
    seconds_left: float | None
    updated: float
    select: str
    best: float | None
    best_of: str
    provisional: bool


class Note(TypedDict):
    time: float
    text: str


class RunDetail(Overview):
    events: int
    configs: int
    curve_metrics: list[str]
    trial_metrics: list[str]
    final_metrics: list[str]
    has_logged_files: bool
    higher_is_better: dict[str, bool]
    params: list[str]
    notes: list[Note]


class JobRow(TypedDict):
    job: str
    status: Status
    outcome: str
    headline: str | None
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
    dropped: int
    metrics: dict[str, Spread]
    seconds: float


class ConfigDetail(TypedDict):
    blueprint: Params
    metrics: dict[str, Spread]


class Difference(TypedDict):
    path: str
    values: list[str | None]


class ConfigDifferences(TypedDict):
    settings: list[Difference]
    scores: list[dict[str, Spread]]


class Leader(TypedDict):
    config: str
    params: Params
    selection: dict[str, Spread]


class Member(TypedDict):
    job: str
    weight: float
    params: Params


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
    lead: str
    leader: Leader | None
    members: list[Member]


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
    kind: Literal["network", "estimator", "ensemble"]
    yaml: str | None
    has_state_dict: bool
    loss_terms: list[str]
    members: list[Member]
    blueprint: Params
    data: Params
    sizes: dict[str, int]
    stack_size: int | None
    alone_because: str | None
    provenance: Params
    code: dict[str, str]
    storage: str | None
    files: list[JobFile]
