"""The configs that one outer fold's ensemble may choose from, and how their weighted means do on validation rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.ensemble.blend import averaged_output
from mlgym.backends.ensemble.scoring import BlendScorer
from mlgym.config.schema import metric_name
from mlgym.core.job_config import JobConfig
from mlgym.planning.plan import Plan
from mlgym.runs.records import Job
from mlgym.runs.selection import final_score, rank
from mlgym.runs.state import RunState

VALUES_AT_ONCE = 1 << 22

ReadArrays = Callable[[str], dict[str, np.ndarray]]


class Candidates:
    """It reads nothing but the `val` predictions of the trials that it is given."""

    def __init__(self, plan: Plan, state: RunState, trials: list[Job], most: int, read: ReadArrays) -> None:
        self.plan, self.state, self.trials, self.read = plan, state, trials, read
        by_config: dict[str, list[Job]] = defaultdict(list)
        for job in trials:
            by_config[job.config].append(job)
        self.jobs: dict[str, list[Job]] = {}  # by config, the best first
        self.outputs: dict[str, Tensor] = {}  # by job
        taken: Counter[str | None] = Counter()
        for config, _ in rank(state, trials, lambda job: final_score(state, job)):
            algorithm = state.configs[config].algorithm
            if taken[algorithm] < most and all(map(self._load, by_config[config])):
                taken[algorithm] += 1
                self.jobs[config] = by_config[config]

    def _load(self, job: Job) -> bool:
        assert job.result
        name = averaged_output(self.plan.source(job).spec)
        values = self.read(job.result.predictions).get(f"{job.id}/val/{name}")
        if values is None or not np.isfinite(values).all():
            return False
        self.outputs[job.id] = torch.tensor(values, dtype=torch.float64)
        return True

    @property
    def best_jobs(self) -> list[Job]:
        return next(iter(self.jobs.values()))

    def gives_same_loss(self, job_config: JobConfig) -> bool:
        """Whether this config's loss can be had from the averaged output alone, as the sweep's first job shows."""
        job = next(job for job in self.trials if job.result and self._load(job))
        assert job.result
        with suppress(Exception):
            scorer, targets = self._scorer(job_config, job)
            loss = scorer.score(self.outputs[job.id][None], targets)[0].metrics["loss"]
            return math.isclose(loss, job.result.metrics["val/loss"], rel_tol=1e-3)
        return False

    def costs(self, job_config: JobConfig) -> Callable[[np.ndarray], list[tuple[float, ...]]]:
        """As for any config, the score is the mean of `select` over the folds. The loss decides ties."""
        select, name = self.state.select, self.state.select.partition("/")[2]
        sign = -1 if self.state.higher_is_better(select) else 1
        selecting = job_config | {"metrics": [node for node in job_config["metrics"] if metric_name(node) == name]}
        one_of_each_fold = {job.fold: job for job in self.best_jobs}.values()
        folds = [(*self._scorer(selecting, job), self._over_seeds(job.fold)) for job in one_of_each_fold]

        def costs(weights: np.ndarray) -> list[tuple[float, ...]]:
            by_fold = []
            for scorer, targets, outputs in folds:
                parts = torch.from_numpy(weights).split(max(1, VALUES_AT_ONCE // outputs[0].numel()))
                scored = [one for part in parts for one in scorer.score(torch.tensordot(part, outputs, 1), targets)]
                by_fold.append([(sign * one.metrics[name], one.metrics["loss"]) for one in scored])
            means = np.nan_to_num(np.mean(by_fold, 0), nan=math.inf)
            return [tuple(float(f"{value:.12g}") for value in row) for row in means]  # rounding must not break a tie

        return costs

    def _over_seeds(self, fold: int) -> Tensor:
        by_config = ([self.outputs[job.id] for job in jobs if job.fold == fold] for jobs in self.jobs.values())
        return torch.stack([torch.stack(outputs).mean(0) for outputs in by_config])

    def _scorer(self, job_config: JobConfig, job: Job) -> tuple[BlendScorer, Tensor]:
        """With the targets of the job's validation rows."""
        source, spec = self.plan.source(job), self.plan.spec(job)
        train, val = (torch.from_numpy(source.data.targets[rows]) for rows in (spec.fold.train, spec.fold.val))
        val = val.double() if val.is_floating_point() else val
        return BlendScorer(job_config, spec.job_config, source.spec, train, self.plan.builder(source)), val
