"""Scores finished jobs on the metrics that were added or changed since, without training them."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.torch.randomness import seed_globally
from mlgym.backends.torch.rescoring import predict_splits
from mlgym.backends.torch.tensor_files import load_members
from mlgym.backends.work_item import metric_columns
from mlgym.config.schema import metric_name
from mlgym.config.user_code.failures import describe_failure
from mlgym.config.user_code.observer import observing
from mlgym.config.user_code.reads import portable
from mlgym.core.batch import Predictions
from mlgym.core.builder import BuildError
from mlgym.core.job_config import Node, component_of
from mlgym.core.registry import module_of
from mlgym.execution.journal import Journal
from mlgym.planning.plan import Plan
from mlgym.runs.folder import storage_with
from mlgym.runs.predictions import read_arrays
from mlgym.runs.records import Job
from mlgym.scoring.evaluation import SHOWN, Scorer


class Rescoring:
    def __init__(self, plan: Plan, journal: Journal) -> None:
        self.plan, self.journal, self.state = plan, journal, journal.state

    def missing(self, job: Job) -> list[Node]:
        config = self.state.configs[job.config]
        if not job.result or job.result.measures.keys() >= config.measures.keys():
            return []
        return [node for node in config.job_config["metrics"] if metric_name(node) not in job.result.measures]

    def needs_weights(self, job: Job) -> bool:
        """Built-in metrics read only the stored predictions, but tracked rows have none."""
        modules = [module_of(component_of(node).factory) for node in self.missing(job)]
        reads_more = any(not name.startswith("mlgym.scoring.metrics.") or name.endswith("classic") for name in modules)
        return reads_more or bool(modules and self._tracked(job))

    def run(self, jobs: list[Job], stop_asked: Callable[[], bool]) -> bool:
        """Stack by stack, since its jobs share their files. False when it was interrupted."""
        groups = defaultdict(list)
        for job in jobs:
            if job.result and (nodes := self.missing(job)):
                groups[job.result.predictions, job.result.weights, tuple(map(metric_name, nodes))].append(job)
        if groups:
            added = ", ".join(dict.fromkeys(name for *_, found in groups for name in found))
            count = sum(map(len, groups.values()))
            self.journal.record(
                {"type": "note", "text": f"Scoring {count:,} finished jobs on {added}, without training."}
            )
        for (*_, names), group in groups.items():
            if stop_asked():
                return False
            ids = [job.id for job in group]
            try:
                read = cache(partial(self._read, group))
                scores = [self._scores(job, read) for job in group]
            except Exception as error:
                cause = (error.__cause__ or error) if isinstance(error, BuildError) else error
                text = f"It cannot be scored on {', '.join(names)}: {describe_failure(cause)}"
                self.journal.record({"type": "failed", "stack": None, "jobs": ids, "error": text})
                continue
            with observing() as observer:
                if news := observer.news():  # a metric may read a file
                    self.journal.record({"type": "reads", "stack": -1, "reads": portable(news, self.plan.study.base)})
            self.journal.record(
                {"type": "scores", "jobs": ids, "names": list(names), "metrics": metric_columns(scores)}
            )
        return True

    def _scores(self, job: Job, read: Callable[[str], Any]) -> dict[str, float]:
        assert job.result
        spec, builder = self.plan.spec(job), self.plan.builder(self.plan.source(job))
        data = builder.injected["data"] = spec.fitted.spec(spec.data)
        scorer = Scorer(self.missing(job), builder, data)
        rows = {name: spec.fold.splits[name] for name in ("val", *spec.fold.scored, *self._tracked(job))}
        rows = {name: positions for name, positions in rows.items() if len(positions)}
        if self.needs_weights(job):
            state = read(job.result.weights)[job.id]
            splits = predict_splits(spec, self.plan.batch_source(job), self.plan.study.base, state, rows, scorer)
        else:
            splits = {split: _stored(read(job.result.predictions), f"{job.id}/{split}") for split in rows}
        scores: dict[str, float] = {}
        for split, (outputs, targets) in splits.items():
            seed_globally(job.seed)
            (scored,) = scorer.score(outputs, targets, torch.zeros(targets.shape[:2]))
            scores |= {f"{split}/{name}": scored.metrics[name] for name in scorer.metrics}
        return scores

    def _read(self, jobs: list[Job], key: str) -> Any:
        storage = storage_with(self.journal.folder, self.state, key)
        is_weights = key.startswith("weights/")
        return load_members(storage, key, {job.id for job in jobs}) if is_weights else read_arrays(storage, key)

    def _tracked(self, job: Job) -> list[str]:
        config = self.state.configs[job.config]
        sizes = self.state.experiments[config.experiment].folds[job.fold]["sizes"]
        return [name for name in config.job_config["track"] if name in sizes]


def _stored(arrays: dict[str, np.ndarray], prefix: str) -> tuple[Predictions, Tensor]:
    """Outputs and targets as they were scored, with a leading axis for the one member."""
    names = [name for name in ("target", *SHOWN) if f"{prefix}/{name}" in arrays]
    tensors = {name: torch.tensor(arrays[f"{prefix}/{name}"])[None] for name in names}
    tensors = {name: value.long() if value.dtype == torch.int32 else value for name, value in tensors.items()}
    return tensors, tensors.pop("target")
