"""Gradient training with torch."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import torch

from mlgym.backends.backend import TrialStep
from mlgym.backends.torch import probe, training
from mlgym.backends.torch.batch_source import BatchSource, float_type
from mlgym.backends.torch.gpu import is_gpu, on_gpu
from mlgym.backends.torch.loop import Loop
from mlgym.backends.torch.settings import cpu_settings, gpu_settings
from mlgym.backends.work_item import JobSpec, WorkItem
from mlgym.core.events import TrainingEvent
from mlgym.core.job_config import JobConfig
from mlgym.data.source import Data


class Backend:
    """It holds one dataset on its device at a time, however many work items use it."""

    loop_type = Loop

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self._source: BatchSource | None = None

    def source(self, job: JobSpec, data: Data) -> BatchSource:
        dtype = float_type(job.job_config["precision"])
        if not self._source or self._source.data is not data or self._source.dtype != dtype:
            self._source = None  # so that two are not held at once
            self._source = BatchSource(data, self.device, dtype)
        return self._source

    def try_job(self, job: JobSpec, data: Data, base: Path) -> TrialStep:
        return probe.try_alone(job, self.source(job, data), base)

    def check_variants(self, job: JobSpec, data: Data, base: Path) -> Callable[[JobConfig, Iterable[str]], None]:
        return probe.variant_builder(job, self.source(job, data), base)

    def why_alone(self, jobs: list[JobSpec], data: Data, base: Path) -> str | None:
        return probe.why_alone(jobs, self.source(jobs[0], data), base)

    def fast_paths(self, item: WorkItem, data: Data) -> dict[str, str]:
        with cpu_settings(1):
            return probe.expected_fast_paths(item, self.source(item.jobs[0], data))

    def train(
        self, item: WorkItem, data: Data, emit: Callable[[TrainingEvent], None], stop_asked: Callable[[], bool]
    ) -> None:
        with ExitStack() as stack:
            if is_gpu(self.device):
                stack.enter_context(on_gpu(self.device))
                stack.enter_context(gpu_settings())
            stack.enter_context(cpu_settings(item.threads))
            training.train(item, self.source(item.jobs[0], data), emit, stop_asked, self.loop_type)
