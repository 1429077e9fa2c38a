"""The configs that one outer fold's ensemble may choose from, and how their weighted means do on validation rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.ensemble.blend import averaged_output, contribution, stored_outputs
from mlgym.backends.ensemble.pooling import inlier_quantiles, pooled_threshold, pools_scores
from mlgym.backends.ensemble.scoring import BlendScorer
from mlgym.config.schema import metric_name
from mlgym.core.batch import Predictions
from mlgym.core.job_config import JobConfig
from mlgym.planning.plan import Plan
from mlgym.runs.records import Job
from mlgym.runs.selection import final_score, rank
from mlgym.runs.state import RunState
from mlgym.scoring.evaluation import Scored

VALUES_AT_ONCE = 1 << 22

ReadArrays = Callable[[str], dict[str, np.ndarray]]


class Candidates:
    """It reads nothing but the `val` predictions of the trials that it is given."""

    def __init__(self, plan: Plan, state: RunState, trials: list[Job], most: int, read: ReadArrays) -> None:
        self.plan, self.state, self.read = plan, state, read
        by_config: dict[str, list[Job]] = defaultdict(list)
        for job in trials:
            by_config[job.config].append(job)
        self.jobs: dict[str, list[Job]] = {}  # by config, the best first
        self.outputs: dict[str, Predictions] = {}  # by job
        taken: Counter[str | None] = Counter()
        for config, _ in rank(state, trials, lambda job: final_score(state, job)):
            algorithm = state.configs[config].algorithm
            if taken[algorithm] < most and all(map(self._load, by_config[config])):
                taken[algorithm] += 1
                self.jobs[config] = by_config[config]

    def _load(self, job: Job) -> bool:
        assert job.result
        outputs = stored_outputs(self.read(job.result.predictions), job.id, "val")
        values = outputs.get(averaged_output(self.plan.source(job).spec))
        if values is None or not values.isfinite().all() or outputs.get("score", values).isnan().any():
            return False
        self.outputs[job.id] = outputs
        return True

    @property
    def best_jobs(self) -> list[Job]:
        return next(iter(self.jobs.values()))

    def gives_same_loss(self, job_config: JobConfig) -> bool:
        """Whether this config's loss can be had from the averaged output alone, as a job of each algorithm shows."""
        by_algorithm = {self.state.configs[config].algorithm: jobs[0] for config, jobs in self.jobs.items()}
        return all(self._gives_same_loss(job_config, job) for job in by_algorithm.values())

    def _gives_same_loss(self, job_config: JobConfig, job: Job) -> bool:
        assert job.result
        with suppress(Exception):
            scorer, targets = self._scorer(job_config, job)
            loss = scorer.score(self._contribution(job, pooled=False)[None], targets)[0].metrics["loss"]
            return math.isclose(loss, job.result.metrics["val/loss"], rel_tol=1e-3)
        return False

    def costs(self, job_config: JobConfig) -> Callable[[np.ndarray], list[tuple[float, ...]]]:
        """As for any config, the score is the mean of `select` over the folds. The loss decides ties."""
        select, name = self.state.select, self.state.select.partition("/")[2]
        sign = -1 if self.state.higher_is_better(select) else 1
        selecting = job_config | {"metrics": [node for node in job_config["metrics"] if metric_name(node) == name]}
        one_of_each_fold = {job.fold: job for job in self.best_jobs}.values()
        data = self.plan.source(self.best_jobs[0]).spec
        pooled = pools_scores(job_config, data)
        folds = [(*self._scorer(selecting, job), self._over_seeds(job.fold, pooled)) for job in one_of_each_fold]

        def score(scorer: BlendScorer, means: Tensor, targets: Tensor) -> list[Scored]:
            if not pooled:
                return scorer.score(means, targets)
            thresholds = torch.stack([pooled_threshold(mean[:, -1], targets, data) for mean in means])
            return scorer.score(means, targets, thresholds)

        def costs(weights: np.ndarray) -> list[tuple[float, ...]]:
            by_fold = []
            for scorer, targets, outputs in folds:
                parts = torch.from_numpy(weights).split(max(1, VALUES_AT_ONCE // outputs[0].numel()))
                scored = [one for part in parts for one in score(scorer, torch.tensordot(part, outputs, 1), targets)]
                by_fold.append([(sign * one.metrics[name], one.metrics["loss"]) for one in scored])
            means = np.nan_to_num(np.mean(by_fold, 0), nan=math.inf)
            return [tuple(float(f"{value:.12g}") for value in row) for row in means]  # rounding must not break a tie

        return costs

    def _over_seeds(self, fold: int, pooled: bool) -> Tensor:
        by_config = (
            [self._contribution(job, pooled) for job in jobs if job.fold == fold] for jobs in self.jobs.values()
        )
        return torch.stack([torch.stack(outputs).mean(0) for outputs in by_config])

    def _contribution(self, job: Job, pooled: bool) -> Tensor:
        val, data = self.outputs[job.id], self.plan.source(job).spec
        return contribution(val, inlier_quantiles(val["score"], val["target"], data) if pooled else None, data)

    def _scorer(self, job_config: JobConfig, job: Job) -> tuple[BlendScorer, Tensor]:
        """With the targets of the job's validation rows."""
        source, spec = self.plan.source(job), self.plan.spec(job)
        train, val = (torch.from_numpy(source.data.targets[rows]) for rows in (spec.fold.train, spec.fold.val))
        val = val.double() if val.is_floating_point() else val
        return BlendScorer(job_config, spec.job_config, source.spec, train, self.plan.builder(source)), val
