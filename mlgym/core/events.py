"""The events of the log, and the messages of a worker. `docs/run-folder.md` explains each field."""

from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from mlgym.core.data_record import DataRecord

if TYPE_CHECKING:
    from mlgym.core.fold import FoldDescription
    from mlgym.core.job_config import JobConfig

Metrics = dict[str, list[float | str | None]]
"""A value for each job, by the metric's name. Strings spell NaN and infinities, and None is "not reported"."""


class Settings(TypedDict, total=False):
    workers: int | None
    device: str | None
    stack: bool
    plain: bool  # since format 2
    processes: int
    stack_bytes: int  # on GPUs


class ExperimentRecord(TypedDict):
    id: str
    params: dict[str, Any]
    validator: str
    data: DataRecord
    folds: list["FoldDescription"]


class ConfigRecord(TypedDict):
    id: str
    experiment: str
    algorithm: str | None
    params: dict[str, Any]
    blueprint: "JobConfig"
    metric_code: NotRequired[dict[str, str]]  # a digest for each of the user's metrics that is no part of the id


class EnsembleMember(TypedDict):
    job: str
    weight: float
    weights: str  # the key of its file, which is another once the job has been trained again


class JobRecord(TypedDict):
    id: str
    config: str
    seed: int
    fold: int
    role: str
    outer: int | None
    epochs: int
    members: NotRequired[list[EnsembleMember]]  # of an ensemble, heaviest first


class LoggedFile(TypedDict):
    job: str
    name: str
    kind: Literal["image", "text", "file"]
    key: str


class _Stamped(TypedDict):
    """The log adds these as it appends the event."""

    seq: NotRequired[int]
    time: NotRequired[float]


class _OfStack(_Stamped):
    stack: int
    jobs: list[str]


class LaunchEvent(_Stamped):
    type: Literal["launch"]
    format: int
    run: str
    name: str
    config: dict[str, Any]
    base: str
    base_from_here: str
    storage: str | None
    settings: Settings
    code: dict[str, Any]
    provenance: dict[str, Any]


class PlanEvent(_Stamped):
    type: Literal["plan"]
    select: str
    higher_is_better: dict[str, bool]
    seeds: list[int]
    total_epochs: int
    study: dict[str, Any]
    experiments: list[ExperimentRecord]
    configs: list[ConfigRecord]


class ConfigsEvent(_Stamped):
    """Configs that follow from results: a search's later trials, and ensembles."""

    type: Literal["configs"]
    configs: list[ConfigRecord]


class JobsEvent(_Stamped):
    type: Literal["jobs"]
    jobs: list[JobRecord]


class DropEvent(_Stamped):
    type: Literal["drop"]
    jobs: list[str]


class StackEvent(_OfStack):
    type: Literal["stack"]
    until: int
    threads: int
    stackable: bool
    reason: str | None
    unstacked: NotRequired[bool]  # its job left a stack that would no longer do what the job does alone


class StartEvent(_OfStack):
    type: Literal["start"]
    device: str
    epoch: int
    batch: int
    epochs: list[int]


class ProgressEvent(_Stamped):
    type: Literal["progress"]
    stack: int
    epoch: int
    batch: int
    batches: int


class EpochEvent(_OfStack):
    type: Literal["epoch"]
    epoch: int
    seconds: float
    metrics: Metrics
    files: NotRequired[list[LoggedFile]]  # that callbacks have logged


class CheckpointEvent(_OfStack):
    type: Literal["checkpoint"]
    key: str
    epoch: int
    batch: int


class KeepEvent(_OfStack):
    type: Literal["keep"]
    epoch: int
    key: str | None  # None when it only releases
    released: list[tuple[str, int]]


class FrozenEvent(_Stamped):
    type: Literal["frozen"]
    stack: NotRequired[int]  # a copy of the weights of `init_from` has none, and names no jobs
    jobs: list[str]  # whose checkpoints and weights may refer to the file
    key: str


class DoneEvent(_OfStack):
    type: Literal["done"]
    epoch: list[int]
    trained: list[int]
    stopped_early: list[bool]
    metrics: Metrics
    weights: str
    predictions: str
    fast_paths: NotRequired[dict[str, str]]  # since format 2, as is the next
    inexact: NotRequired[str | None]
    files: NotRequired[list[LoggedFile]]  # that callbacks have logged after training


class ScoresEvent(_Stamped):
    type: Literal["scores"]
    jobs: list[str]
    names: list[str]  # of the metrics that were added or changed after these jobs had trained
    metrics: Metrics


class CleanEvent(_Stamped):
    type: Literal["clean"]
    superseded: list[str]  # the jobs that are forgotten
    checkpoints: list[str]  # the jobs that lose theirs
    weights: dict[str, str]  # the new file by job, or "" if its weights are deleted


class FailedEvent(_Stamped):
    type: Literal["failed"]
    stack: int | None
    jobs: list[str]
    error: str


class DiscardEvent(_Stamped):
    type: Literal["discard"]
    jobs: list[str]
    restart: bool  # whether their checkpoints go too, and not only their results


class ReadsEvent(_Stamped):
    type: Literal["reads"]
    stack: int
    reads: dict[str, str]  # see `config.user_code.reads`


class NoteEvent(_Stamped):
    type: Literal["note"]
    text: str
    stack: NotRequired[int]


class EndEvent(_Stamped):
    type: Literal["end"]
    status: Literal["done", "failed", "interrupted"]


class PausedMessage(TypedDict):
    type: Literal["paused"]
    stack: int


class ErrorMessage(TypedDict):
    type: Literal["error"]
    stack: int | None  # None when the worker failed before it had one
    cause: Literal["raised", "memory", "died", "unstackable", "fatal"]  # no job is to blame for a fatal one
    error: str  # if unstackable, it follows the words "trains alone because"


TrainingEvent = (
    ReadsEvent
    | StartEvent
    | ProgressEvent
    | EpochEvent
    | CheckpointEvent
    | KeepEvent
    | FrozenEvent
    | DoneEvent
    | NoteEvent
)
"""What a backend emits while it trains a work item."""

Event = (
    LaunchEvent
    | PlanEvent
    | ConfigsEvent
    | JobsEvent
    | DropEvent
    | StackEvent
    | TrainingEvent
    | FailedEvent
    | DiscardEvent
    | ScoresEvent
    | CleanEvent
    | EndEvent
)
"""A line of the log."""

Message = TrainingEvent | PausedMessage | ErrorMessage
"""What a worker tells the coordinator, which logs the events and acts on the other two."""


def ends_work_item(message: Message) -> bool:
    return message["type"] in ("done", "paused", "error")
