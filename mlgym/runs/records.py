"""What a run consists of: experiments, configs, jobs and their results. `state` fills them in from the events."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mlgym.core.data_record import DataRecord
from mlgym.core.events import CheckpointEvent, ConfigRecord, EnsembleMember, JobRecord, LoggedFile
from mlgym.core.fold import FoldDescription
from mlgym.runs.history import History
from mlgym.runs.measures import EpochMeasures, Measures, measures_of

if TYPE_CHECKING:
    from mlgym.core.job_config import JobConfig


@dataclass(frozen=True)
class Experiment:
    """One choice of data and validation. Experiments are reported side by side, never selected among."""

    id: str
    params: dict[str, Any]
    validator: str
    data: DataRecord
    folds: list[FoldDescription]


@dataclass(frozen=True)
class Config:
    """One point of the sweep, apart from its seed."""

    id: str
    experiment: str
    algorithm: str | None  # set when whole `model` nodes are swept: each is tuned on its own
    params: dict[str, Any]
    job_config: "JobConfig"
    added: bool = False  # during the run, by a search or as an ensemble
    metric_code: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_record(cls, record: ConfigRecord, added: bool = False) -> "Config":
        about = record["id"], record["experiment"], record["algorithm"], record["params"]
        return cls(*about, record["blueprint"], added, record.get("metric_code", {}))

    def record(self) -> ConfigRecord:
        record = ConfigRecord(
            id=self.id,
            experiment=self.experiment,
            algorithm=self.algorithm,
            params=self.params,
            blueprint=self.job_config,
        )
        if self.metric_code:
            record["metric_code"] = self.metric_code
        return record

    @cached_property
    def measures(self) -> Measures:
        return measures_of(self.job_config, self.metric_code)


@dataclass(frozen=True)
class Result:
    """A job's scores and weights, all from `epoch`."""

    epoch: int
    trained: int
    stopped_early: bool
    metrics: dict[str, float]
    weights: str  # empty once `mlgym clean` has deleted them
    predictions: str
    fast_paths: dict[str, str] = field(default_factory=dict)  # "yes", or why not; format 1 has none
    inexact: str | None = None  # why a warm start would not be bit for bit
    files: list[LoggedFile] = field(default_factory=list)  # that callbacks have logged after training
    measures: Measures = field(default_factory=dict)  # the config's metrics that are among the scores


@dataclass(eq=False)
class Job:
    id: str
    config: str = ""
    seed: int = 0
    fold: int = 0  # its position in the experiment's folds
    role: str = "trial"
    outer: int | None = None
    epochs: int = 0  # how far it is to train now; successive halving raises this step by step
    dropped: bool = False  # by successive halving
    started: bool = False  # on its way to `epochs`, in this launch or an earlier one
    plain: bool = False  # all that it has trained was with --plain
    launch: int = -1
    stack: int | None = None
    device: str | None = None
    error: str | None = None
    last_result: Result | None = None
    history: History = field(default_factory=History)
    checkpoints: list[CheckpointEvent] = field(default_factory=list)  # oldest first; older ones may be deleted by now
    kept: dict[int, str] = field(default_factory=dict)  # weights that the checkpointing strategy keeps, by epoch
    files: dict[int, list[LoggedFile]] = field(default_factory=dict)  # that callbacks have logged, by epoch
    frozen: set[str] = field(default_factory=set)  # files of frozen weights, which its other files may refer to
    members: list[EnsembleMember] = field(default_factory=list)  # if it is an ensemble
    epoch_measures: EpochMeasures = field(default_factory=EpochMeasures)

    def record(self) -> JobRecord:
        record = JobRecord(
            id=self.id,
            config=self.config,
            seed=self.seed,
            fold=self.fold,
            role=self.role,
            outer=self.outer,
            epochs=self.epochs,
        )
        if self.members:
            record["members"] = self.members
        return record

    @property
    def result(self) -> Result | None:
        """The last result, unless the job has since been asked to train further."""
        last = self.last_result
        return last if last and (last.stopped_early or last.trained >= self.epochs) else None
