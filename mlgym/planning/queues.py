"""Divides the jobs that train in turn, those of estimators and ensembles, into work items."""

import math
from collections import defaultdict
from contextlib import suppress

from mlgym.backends.estimator.backend import check
from mlgym.core.job_config import backend_name
from mlgym.planning.plan import Plan, UserFailure
from mlgym.runs.records import Job

LONGEST_QUEUE = 48


class QueuePlanner:
    """A job's result does not depend on the others in its queue, so queues are made anew at each launch."""

    def __init__(self, plan: Plan, slots: int) -> None:
        self.plan, self.slots = plan, slots
        self._checked: set[str] = set()

    def queues(self, jobs: list[Job]) -> list[list[Job]]:
        groups = defaultdict(list)
        for job in jobs:
            config = self.plan.configs[job.config]
            groups[config.experiment, backend_name(config.job_config)].append(job)
            self._check(job)
        return [queue for group in groups.values() for queue in cut(group, self.slots)]

    def _check(self, job: Job) -> None:
        plan, job_config = self.plan, self.plan.configs[job.config].job_config
        if job.config not in self._checked and backend_name(job_config) == "estimator":
            self._checked.add(job.config)
            with suppress(UserFailure), plan.blaming(job_config, "model"):  # the job will fail in its turn
                check(plan.spec(job), plan.batch_source(job), plan.study.base)


def cut(jobs: list[Job], workers: int) -> list[list[Job]]:
    count = min(len(jobs), max(workers, math.ceil(len(jobs) / LONGEST_QUEUE)))
    return [jobs[index * len(jobs) // count : (index + 1) * len(jobs) // count] for index in range(count)]
