"""From a study to its jobs, with every mistake that can be found before training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from datastack import DatastackError, StorageConnector
from mlgym.backends.torch.batch_source import BatchSource, float_type
from mlgym.backends.torch.fitting import fit
from mlgym.backends.torch.network import Fitted
from mlgym.backends.work_item import JobSpec
from mlgym.config.study import Point, Study
from mlgym.config.sweeps import check_size
from mlgym.config.user_code.failures import describe_failure
from mlgym.config.user_code.observer import loading_data
from mlgym.config.user_code.reads import outdated
from mlgym.core.builder import Builder, BuildError
from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError, Misfit, suggest
from mlgym.core.fold import Fold, FoldDescription
from mlgym.core.job_config import JobConfig, component_of, digest, entry, nodes_in
from mlgym.core.problems import NOWHERE, ConfigError, Problem
from mlgym.planning.code import Code, find_code, is_users_component
from mlgym.planning.experiments import Source, load_source, make_folds
from mlgym.planning.identity import Digests, job_id
from mlgym.planning.reuse import Reuse
from mlgym.runs.code_copy import current_reads
from mlgym.runs.state import Config, Experiment, Job, RunState
from mlgym.search.contract import Search


class UserFailure(Exception):
    """The user's own component raised. That fails its jobs and no others."""


@dataclass(frozen=True)
class Prepared:
    source: Source
    folds: list[Fold]


class Plan:
    def __init__(self, study: Study, storage: StorageConnector, past: RunState) -> None:
        self.study, self.storage = study, storage
        self.code: Code = find_code(study)
        self.search: Search = Builder(study.base).build(study.search)
        self.digests = Digests()
        self.reuse = Reuse(past, study.base)
        self.accepted_reads: dict[str, str] = {}  # those that have changed, in a run that goes on all the same
        self.problems: list[Problem] = []
        self.experiments: dict[str, Experiment] = {}
        self.prepared: dict[str, Prepared | UserFailure] = {}
        self.configs: dict[str, Config] = {}
        self._sources: dict[str, Source] = {}
        self._fitted: dict[tuple[Any, ...], Fitted | UserFailure] = {}
        self._batch_sources: dict[tuple[Source, str], BatchSource] = {}
        self._add_configs()
        self.raise_problems()
        trial_folds = {key: sum(f["role"] == "trial" for f in own.folds) for key, own in self.experiments.items()}
        jobs = len(study.seeds) * sum(trial_folds[config.experiment] for config in self.configs.values())
        check_size(jobs, study.where.get("validation", NOWHERE))

    def _add_configs(self) -> None:
        epochs_swept = len({point.job_config["epochs"] for point in self.study.points}) > 1
        experiments: dict[tuple[str, str], str] = {}
        for point in self.study.points:
            job_config = point.job_config
            key = self.digests.of(job_config["data"]), self.digests.of(job_config["validation"])
            if key not in experiments:
                experiments[key] = self._add_experiment(point)
            config = self.digests.config_id(job_config, experiments[key], self.code.digest, epochs_swept)
            config = self.reuse.usable_id(config, job_config["epochs"])
            self.configs[config] = Config(config, experiments[key], point.algorithm, point.params, job_config)

    def _add_experiment(self, point: Point) -> str:
        job_config, description = point.job_config, DataRecord()
        folds: list[FoldDescription] = [{"role": "trial", "outer": None, "sizes": {}}]  # for the jobs to fail in
        prepared: Prepared | UserFailure = UserFailure()
        try:
            with self.blaming(job_config, "data"):
                key = self.digests.of(job_config["data"])
                if key not in self._sources:
                    with loading_data():
                        self._sources[key] = load_source(job_config, Builder(self.study.base, storage=self.storage))
                source = self._sources[key]
                divisions = make_folds(job_config, source, self.builder(source))
                prepared = Prepared(source.divided(divisions), divisions)
                description = prepared.source.description
                folds = [fold.describe() for fold in prepared.folds]
                splits = {name for fold in folds for name in fold["sizes"]}
                for name in set(job_config["track"]) - splits:
                    self.note("track", f"There is no split '{name}' to track. {suggest(name, splits)}")
        except UserFailure as failure:
            prepared = failure
        contents = [description.get(name) for name in ("fingerprint", "folds_fingerprint", "positive_index")]
        experiment = digest([job_config["data"], job_config["validation"], contents])
        validator = component_of(job_config["validation"]).variant
        self.experiments[experiment] = Experiment(experiment, point.experiment_params, validator, description, folds)
        self.prepared[experiment] = prepared
        return experiment

    def keep_identities(self, past: RunState) -> None:
        """For a warm start: the jobs stay the ones in the run folder, even if told to go on after a change."""
        self.accepted_reads = outdated(current_reads(past), self.study.base)
        old_ids = {
            new.experiment: old.experiment
            for new, old in zip(self.configs.values(), past.configs.values(), strict=True)
        }
        self.configs = {
            old.id: replace(new, id=old.id, experiment=old.experiment)
            for new, old in zip(self.configs.values(), past.configs.values(), strict=True)
        }
        self.experiments = {old_ids[new]: replace(own, id=old_ids[new]) for new, own in self.experiments.items()}
        self.prepared = {old_ids[new]: own for new, own in self.prepared.items()}
        for key, prepared in self.prepared.items():
            if isinstance(prepared, Prepared):
                source = prepared.source.as_stored(past.experiments[key].data)
                self.prepared[key] = replace(prepared, source=source)
                self.experiments[key] = replace(self.experiments[key], data=source.description)

    def jobs(self, config: str, fold: int, epochs: int | None = None) -> list[Job]:
        """One for each seed."""
        job_config, about = (
            self.configs[config].job_config,
            self.experiments[self.configs[config].experiment].folds[fold],
        )
        # A refit that is not scored is only there to be used, and one model is enough.
        seeds = self.study.seeds[:1] if about["role"] == "refit" and len(about["sizes"]) == 2 else self.study.seeds
        epochs = min(epochs or job_config["epochs"], job_config["epochs"])
        return [
            Job(job_id(config, fold, seed), config, seed, fold, about["role"], about["outer"], epochs) for seed in seeds
        ]

    def source(self, job: Job) -> Source:
        prepared = self.prepared[self.configs[job.config].experiment]
        if isinstance(prepared, UserFailure):
            raise UserFailure(*prepared.args)
        return prepared.source

    def spec(self, job: Job) -> JobSpec:
        config, source = self.configs[job.config], self.source(job)
        job_config, fold = config.job_config, self.prepared[config.experiment].folds[job.fold]  # type: ignore[union-attr]
        key = (
            fold,
            job_config["precision"],
            *(self.digests.of(job_config[name]) for name in ("preprocess", "collator")),
        )
        if key not in self._fitted:
            self._fitted[key] = UserFailure()
            try:
                with self.blaming(job_config, "collator", "data"):
                    self._fitted[key] = fit(
                        job_config, self.batch_source(job), source.spec, fold.train, self.builder(source)
                    )
            except UserFailure as failure:
                self._fitted[key] = failure
        if isinstance(fitted := self._fitted[key], UserFailure):
            raise UserFailure(*fitted.args)
        return JobSpec(job.id, job_config, job.seed, source.spec, fold, fitted)

    def batch_source(self, job: Job) -> BatchSource:
        key = self.source(job), self.configs[job.config].job_config["precision"]
        if key not in self._batch_sources:
            self._batch_sources[key] = BatchSource(key[0].data, torch.device("cpu"), float_type(key[1]))
        return self._batch_sources[key]

    def builder(self, source: Source) -> Builder:
        return Builder(self.study.base, {"data": source.data}, storage=self.storage, data=source.spec)

    def note(self, key: str, message: str) -> None:
        self.problems.append(Problem(self.study.where.get(key, NOWHERE), message))

    def raise_problems(self) -> None:
        if self.problems:
            raise ConfigError(self.problems)

    @contextmanager
    def blaming(self, job_config: JobConfig, *suspects: str) -> Iterator[None]:
        """What a built-in component refuses is a mistake in the config. What the user's own raises is a failure."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, BuildError):
                cause, nodes = error.__cause__ or error, [error.node]
            else:
                cause, nodes = error, list(nodes_in([entry(job_config, key) for key in suspects]))
            if not isinstance(cause, Misfit) and any(is_users_component(component_of(node)) for node in nodes):
                raise UserFailure(describe_failure(cause)) from None
            expected = isinstance(cause, InputError | DatastackError | ValueError | OSError)
            message = f"{component_of(nodes[0]).variant}: {cause if expected else describe_failure(cause)}"
            at = getattr(nodes[0], "at", NOWHERE)
            self.problems.append(Problem(self.study.where.get(suspects[0], at) if at == NOWHERE else at, message))
