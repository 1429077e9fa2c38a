"""Chooses each experiment's ensemble, within each outer fold, and gives the jobs that score it.

An ensemble is one more config, with a job for each fold. That of a trial fold averages the members that were trained on
it. That of an outer fold averages the members of all its inner folds, and the final one those of all folds.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, cast

from datastack import StorageConnector
from mlgym.config.nodes import Checker
from mlgym.config.space import SweptConfig
from mlgym.config.without_epochs import estimator_defaults
from mlgym.core.builder import Builder
from mlgym.core.events import EnsembleMember, Event
from mlgym.core.job_config import ENSEMBLE, JobConfig, Node, entry
from mlgym.planning.candidates import Candidates, ReadArrays
from mlgym.planning.identity import job_id
from mlgym.planning.plan import Plan
from mlgym.runs.predictions import read_arrays
from mlgym.runs.records import Experiment, Job
from mlgym.runs.state import RunState
from mlgym.search.ensembles import Ensemble

_DEFAULT_LOSS: Node = {"use": "loss/default"}
_SHARED_KEYS = ("data", "validation", "metrics", "select")

Weights = dict[Job, float]


def ensemble_jobs(
    plan: Plan, state: RunState, storage: StorageConnector, record: Callable[[Event], None]
) -> Iterator[Job]:
    def note(text: str) -> None:
        record({"type": "note", "text": text})

    read = lru_cache(32)(partial(read_arrays, storage))
    for experiment in plan.experiments.values() if plan.study.ensemble else ():
        yield from _of_experiment(plan, state, experiment, read, note)


def _of_experiment(
    plan: Plan, state: RunState, experiment: Experiment, read: ReadArrays, note: Callable[[str], None]
) -> Iterator[Job]:
    assert plan.study.ensemble
    ensemble: Ensemble = Builder(plan.study.base).build(plan.study.ensemble)
    trials: dict[int | None, list[Job]] = defaultdict(list)
    for job in state.jobs.values():
        if job.role == "trial" and not job.dropped and state.configs[job.config].experiment == experiment.id:
            trials[job.outer].append(job)
    candidates = {outer: Candidates(plan, state, jobs, ensemble.candidates, read) for outer, jobs in trials.items()}
    if not candidates or not all(found.jobs for found in candidates.values()):
        note("There is no ensemble: it needs a config whose jobs all finished, and gave probabilities or values.")
        return
    job_config = _job_config(plan, experiment, candidates.values(), note)
    best = state.configs[next(iter(candidates.values())).best_jobs[0].config]
    names = [name for name, value in best.params.items() if value == best.algorithm]  # of the sweep over models
    params = experiment.params | dict.fromkeys(names[:1], ENSEMBLE)
    config = plan.add(SweptConfig(params, experiment.params, ENSEMBLE, job_config, added=True))
    chosen = {outer: _weights(ensemble, found, job_config) for outer, found in candidates.items()}
    everything = {job: weight for weights in chosen.values() for job, weight in weights.items()}
    seed = plan.study.seeds[0]
    for number, fold in enumerate(experiment.folds):
        weights = everything if fold["role"] == "refit" else chosen.get(fold["outer"], {})
        if fold["role"] == "trial":
            weights = {job: weight for job, weight in weights.items() if job.fold == number}
        if weights:
            name = job_id(config, number, seed)
            yield Job(name, config, seed, number, fold["role"], fold["outer"], epochs=1, members=_members(weights))
    if len(experiment.folds) > 1 and all(fold["role"] != "refit" for fold in experiment.folds):
        yield Job(job_id(config, -1, seed), config, seed, role="refit", epochs=1, members=_members(everything))


def _job_config(
    plan: Plan, experiment: Experiment, candidates: Iterable[Candidates], note: Callable[[str], None]
) -> JobConfig:
    """It has the loss of the other configs, if they have one loss that can be had from their mean."""
    others = [c.job_config for c in plan.configs.values() if c.experiment == experiment.id and c.algorithm != ENSEMBLE]
    shared = {key: entry(others[0], key) for key in _SHARED_KEYS}
    entries: dict[str, Any] = (
        estimator_defaults(Checker(plan.study.base, [])) | shared | {"model": plan.study.ensemble, "preprocess": []}
    )
    job_config = cast(JobConfig, entries | {"loss": others[0]["loss"]})
    is_shared = all(other["loss"] == job_config["loss"] for other in others)
    is_default = job_config["loss"] == _DEFAULT_LOSS
    if is_shared and (is_default or all(found.gives_same_loss(job_config) for found in candidates)):
        return job_config
    why = "does not follow from their predictions alone" if is_shared else "is not the same for all"
    note(f"The ensemble's `loss` is the task's default loss, since that of its members {why}.")
    return job_config | {"loss": _DEFAULT_LOSS}


def _weights(ensemble: Ensemble, candidates: Candidates, job_config: JobConfig) -> Weights:
    weights = ensemble.weights(len(candidates.jobs), candidates.costs(job_config))
    pairs = zip(candidates.jobs.values(), weights.tolist(), strict=True)
    return {job: weight / len(jobs) for jobs, weight in pairs if weight for job in jobs}


def _members(weights: Weights) -> list[EnsembleMember]:
    total, heaviest_first = sum(weights.values()), sorted(weights, key=lambda job: -weights[job])
    return [
        {"job": job.id, "weight": weights[job] / total, "weights": job.result.weights}
        for job in heaviest_first
        if job.result
    ]
