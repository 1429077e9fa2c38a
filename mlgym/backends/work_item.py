"""What a worker is asked to train."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from datastack import StorageConnector
from mlgym.core.data_spec import DataSpec
from mlgym.core.events import Metrics
from mlgym.core.fold import Fold
from mlgym.core.job_config import JobConfig, Node, dereferenced, digest
from mlgym.runs.log import number

Position = tuple[int, int]
"""Completed epochs, and completed batches of the next one."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """Preprocessing as fitted on one fold's training rows."""

    nodes: list[Node]
    shapes: list[tuple[int, ...]]  # of one sample, before each step and after the last
    states: list[dict[str, Any]] = field(default_factory=list)  # of each step

    @cached_property
    def layout(self) -> Hashable:
        """Equal for jobs that may share a stack."""
        return self.shapes[-1], digest(self.nodes)

    def spec(self, data: DataSpec, step: int = -1) -> DataSpec:
        """Of the inputs to a step or, by default, to the model."""
        shape, earlier = tuple(self.shapes[step]), self.nodes[: step % len(self.shapes)]
        is_one_hot = any(dereferenced(node)["use"] == "preprocess/one_hot" for node in earlier)
        keeps_columns = shape == tuple(self.shapes[0]) and not is_one_hot
        return replace(data, shape=shape, columns=data.columns if keeps_columns else ())


@dataclass(frozen=True, eq=False)
class JobSpec:
    id: str
    job_config: JobConfig
    seed: int
    data: DataSpec  # before preprocessing
    fold: Fold
    fitted: Fitted
    initial_weights: dict[str, bytes] = field(default_factory=dict)  # the files of `init_from`, by their key
    members: list["MemberSpec"] = field(default_factory=list)  # if it is an ensemble


@dataclass(frozen=True, eq=False)
class MemberSpec:
    """A finished job in an ensemble, with the keys of its files."""

    job: JobSpec
    weight: float
    weights: str
    predictions: str


@dataclass(frozen=True, eq=False)
class WorkItem:
    stack: int
    jobs: list[JobSpec]
    until: int  # the epoch to train to
    stackable: bool  # whether the model was seen to work under `vmap`
    threads: int
    base: Path
    storage: StorageConnector
    checkpoints: dict[Position, dict[str, str]]  # where all of the jobs can go on from: each one's key
    checkpoint_seconds: float | None
    plain: bool = False  # no stack, replay or replaced kernel
    why_alone: str | None = None  # if it has one job


class Paused(Exception):
    """Training was asked to stop, and its state is stored."""


def metric_columns(metrics: list[dict[str, float]]) -> Metrics:
    """Each job's metrics as an event holds them. None stands where a job's fold has no such split."""
    names = dict.fromkeys(name for scores in metrics for name in scores)
    return {name: [number(scores[name]) if name in scores else None for scores in metrics] for name in names}
