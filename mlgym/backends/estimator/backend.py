"""Fits estimators, on the CPU and in double precision."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from mlgym.backends.estimator.job import EstimatorJob
from mlgym.backends.in_turn import Finished, train_in_turn
from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.randomness import own_random_state
from mlgym.backends.work_item import JobSpec, WorkItem
from mlgym.core.events import TrainingEvent
from mlgym.core.job_config import component_of
from mlgym.core.threads import thread_pools
from mlgym.data.source import Data

ROWS_PER_THREAD = 50_000


def check(job: JobSpec, source: BatchSource, base: Path) -> None:
    """Raises what building the job would, and for settings that its library refuses."""
    with own_random_state():
        EstimatorJob(job, source, base).model.check()


class Backend:
    def __init__(self, _device: str) -> None:
        self._checked: set[str] = set()  # the built-in estimators that were seen to load again
        self._warned: set[tuple[str, str]] = set()

    def train(
        self, item: WorkItem, data: Data, emit: Callable[[TrainingEvent], None], stop_asked: Callable[[], bool]
    ) -> None:
        source = BatchSource(data, torch.device("cpu"), torch.float64)

        def train(job: JobSpec) -> Finished:
            component = component_of(job.job_config["model"])
            with warnings.catch_warnings(record=True, action="always") as caught:
                estimator = EstimatorJob(job, source, item.base)
                threads = min(item.threads, 1 + len(job.fold.train) // ROWS_PER_THREAD)
                with _threads(threads, type(estimator.model.estimator).__module__):
                    finished = estimator.run(check_stored=component.key not in self._checked)
            if component.trait("library_settings"):
                self._checked.add(component.key)
            for text in self._new_warnings(component.variant, caught):
                emit({"type": "note", "stack": item.stack, "text": text})
            return finished

        with own_random_state(), torch.no_grad():
            train_in_turn(item, train, emit, stop_asked)

    def _new_warnings(self, variant: str, caught: list[warnings.WarningMessage]) -> Iterator[str]:
        """One of each kind, since a sweep would repeat it for every job."""
        for warning in caught:
            kind = warning.category
            if issubclass(kind, UserWarning | FutureWarning) and (variant, kind.__name__) not in self._warned:
                self._warned.add((variant, kind.__name__))
                yield f"{variant} warns: {' '.join(str(warning.message).split())[:300]}"


@contextmanager
def _threads(count: int, module: str) -> Iterator[None]:
    """Boosting uses OpenMP. BLAS gains little from threads here, and its sums would depend on their number."""
    with thread_pools(module).limit(limits={"blas": 1, "openmp": count}):
        yield
