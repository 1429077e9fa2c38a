"""What a worker is asked to train."""

from dataclasses import dataclass
from pathlib import Path

from datastack import StorageConnector
from mlgym.backends.torch.network import Fitted
from mlgym.core.fold import Fold
from mlgym.core.job_config import JobConfig
from mlgym.data.source import DataSpec

Position = tuple[int, int]
"""Completed epochs, and completed batches of the next one."""


@dataclass(frozen=True, eq=False)
class JobSpec:
    id: str
    job_config: JobConfig
    seed: int
    data: DataSpec  # before preprocessing
    fold: Fold
    fitted: Fitted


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
