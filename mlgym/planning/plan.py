"""From a study to its jobs, with every mistake that can be found before training."""

from collections import Counter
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
from mlgym.components.steps import scales_by_default
from mlgym.config.schema import metric_name
from mlgym.config.space import SweptConfig
from mlgym.config.study import Study
from mlgym.config.sweeps import check_size
from mlgym.config.user_code.failures import describe_failure
from mlgym.config.user_code.observer import loading_data
from mlgym.config.user_code.reads import outdated
from mlgym.core.builder import Builder, BuildError
from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError, Misfit, suggest
from mlgym.core.fold import Fold, FoldDescription
from mlgym.core.job_config import (
    JobConfig,
    WeightSource,
    component_of,
    digest,
    entry,
    has_epochs,
    location_of,
    needs_val,
    nodes_in,
)
from mlgym.core.problems import NOWHERE, ConfigError, Problem
from mlgym.planning.code import Code, find_code, is_users_component
from mlgym.planning.earlier_steps import planned_steps
from mlgym.planning.experiments import Source, load_source, make_folds
from mlgym.planning.identity import Digests, job_id, spare_metrics, without_metrics
from mlgym.planning.reuse import Reuse
from mlgym.runs.code_copy import current_reads
from mlgym.runs.records import Config, Experiment, Job
from mlgym.runs.state import RunState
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
        self.training = False  # from then on, a mistake fails its jobs and no longer stops the run
        self._ids: dict[tuple[str, ...], str] = {}  # of configs, by their content
        self._read_sources: dict[tuple[str, str | None], list[WeightSource]] = {}
        self._experiment_ids: dict[tuple[str, str], str] = {}
        epochs = {swept.job_config["epochs"] for swept in study.reachable if has_epochs(swept.job_config)}
        self._epochs_swept, self.most_epochs = len(epochs) > 1, max(epochs, default=1)
        for swept in study.configs:
            self.add(swept)
        if past.all_jobs:
            self._check_metrics()
        self.raise_problems()
        roles = {key: Counter(fold["role"] for fold in found.folds) for key, found in self.experiments.items()}
        jobs = len(study.seeds) * sum(
            roles[config.experiment]["trial"] for config in self.configs.values() if not config.added
        )
        check_size(jobs, study.where.get("validation", NOWHERE))

    def add(self, swept: SweptConfig) -> str:
        """The config's id. One that the plan has already keeps its id, which may be that of the run being resumed."""
        job_config = swept.job_config
        if sources := job_config.get("init_from"):  # only the study's configs have had theirs read
            read = self._read_sources.setdefault((str(swept.experiment_params), swept.algorithm), sources)
            job_config = job_config if "key" in sources[0] else job_config | {"init_from": read}
        content = tuple(map(self.digests.of, map(job_config.get, sorted(job_config))))
        if content not in self._ids:
            key = self.digests.of(job_config["data"]), self.digests.of(job_config["validation"])
            if key not in self._experiment_ids:
                self._experiment_ids[key] = self._add_experiment(swept)
            experiment, with_epochs = self._experiment_ids[key], self._epochs_swept and has_epochs(job_config)
            config, metric_code = self._identify(job_config, experiment, with_epochs)
            config = self._ids[content] = self.reuse.usable_id(config, job_config["epochs"])
            self.configs[config] = Config(
                config, experiment, swept.algorithm, swept.params, job_config, swept.added, metric_code
            )
        return self._ids[content]

    def _check_metrics(self) -> None:
        """Where all jobs are finished, no trial step would find that a new metric does not fit the data."""
        for config in {config.experiment: config for config in self.configs.values()}.values():
            if isinstance(prepared := self.prepared[config.experiment], Prepared):
                for node in config.job_config["metrics"]:
                    if not any(part["use"] in self.code.values for part in nodes_in(node)):
                        with self.blaming(config.job_config, "metrics"):
                            self.builder(prepared.source).build(node)

    def _identify(self, job_config: JobConfig, experiment: str, with_epochs: bool) -> tuple[str, dict[str, str]]:
        """The config's first id, and a digest of each of the user's metrics that is no part of it."""
        spare = spare_metrics(job_config, self.code)
        trained = without_metrics(job_config, spare)
        users = [node for node in spare if any(part["use"] in self.code.values for part in nodes_in(node))]
        config = self.digests.config_id(trained, experiment, self.code.digest_for(list(trained.values())), with_epochs)
        return config, {metric_name(node): self.code.digest_for([node]) for node in users}

    def _add_experiment(self, swept: SweptConfig) -> str:
        job_config, description = swept.job_config, DataRecord()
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
        self.experiments[experiment] = Experiment(experiment, swept.experiment_params, validator, description, folds)
        self.prepared[experiment] = prepared
        return experiment

    def keep_identities(self, past: RunState) -> None:
        """For a warm start: the jobs stay the ones in the run folder, even if told to go on after a change."""
        self.accepted_reads = outdated(current_reads(past), self.study.base)
        pairs = list(zip(self.configs.values(), past.configs.values(), strict=True))
        self.configs = {
            old.id: replace(new, id=old.id, experiment=old.experiment, metric_code=old.metric_code)
            for new, old in pairs
        }
        old_ids = {new.id: old.id for new, old in pairs} | {new.experiment: old.experiment for new, old in pairs}
        self._ids = {content: old_ids[config] for content, config in self._ids.items()}
        self._experiment_ids = {key: old_ids[experiment] for key, experiment in self._experiment_ids.items()}
        experiments, all_prepared = self.experiments, self.prepared
        self.experiments, self.prepared = {}, {}
        for new_id, old_id in {new.experiment: old.experiment for new, old in pairs}.items():
            experiment, prepared = replace(experiments[new_id], id=old_id), all_prepared[new_id]
            if isinstance(prepared, Prepared):
                prepared = replace(prepared, source=prepared.source.as_stored(past.experiments[old_id].data))
                experiment = replace(experiment, data=prepared.source.description)
            self.experiments[old_id], self.prepared[old_id] = experiment, prepared

    def jobs(self, config_id: str, fold_number: int, epochs: int | None = None) -> list[Job]:
        """One for each seed."""
        config = self.configs[config_id]
        fold = self.experiments[config.experiment].folds[fold_number]
        role, outer = fold["role"], fold["outer"]
        # A refit that is not scored is only there to be used, and one model is enough.
        is_scored = bool(fold["sizes"].keys() - {"train", "val"})
        seeds = self.study.seeds[:1] if role == "refit" and not is_scored else self.study.seeds
        most = config.job_config["epochs"]
        epochs = min(epochs or most, most)
        return [
            Job(job_id(config_id, fold_number, seed), config_id, seed, fold_number, role, outer, epochs)
            for seed in seeds
        ]

    def source(self, job: Job) -> Source:
        return self._prepared(job).source

    def _prepared(self, job: Job) -> Prepared:
        prepared = self.prepared[self.configs[job.config].experiment]
        if isinstance(prepared, UserFailure):
            raise UserFailure(*prepared.args)
        return prepared

    def spec(self, job: Job) -> JobSpec:
        job_config, prepared = self.configs[job.config].job_config, self._prepared(job)
        source, fold = prepared.source, prepared.folds[job.fold]
        if (fold.role != "trial" or fold.is_final) and not needs_val(job_config, source.spec.record()):
            fold = fold.without_val
        if job.members:  # each has its own preprocessing
            if fold.role != job.role:  # the final ensemble, where the validator has no refit: it scores nothing
                fold = Fold(fold.train, fold.val[:0], role="refit")
            return JobSpec(job.id, job_config, job.seed, source.spec, fold, Fitted([], [source.spec.shape]))
        steps = self.digests.of(job_config["preprocess"]), self.digests.of(job_config["collator"])
        scales, weights = scales_by_default(job_config, source.spec), self.initial_weights(job_config)
        key = fold, job_config["precision"], *steps, scales, *weights
        if key not in self._fitted:
            self._fitted[key] = UserFailure()
            try:
                with self.blaming(job_config, "collator", "data"):
                    batches, builder = self.batch_source(job), self.builder(source)
                    planned = planned_steps(job_config, source.spec, weights.values())
                    self._fitted[key] = fit(planned, job_config, batches, source.spec, fold.train, builder)
            except UserFailure as failure:
                self._fitted[key] = failure
        fitted = self._fitted[key]
        if isinstance(fitted, UserFailure):
            raise UserFailure(*fitted.args)
        return JobSpec(job.id, job_config, job.seed, source.spec, fold, fitted, weights)

    def initial_weights(self, job_config: JobConfig) -> dict[str, bytes]:
        return {
            source["key"]: self.study.initial_weights[source["key"]] for source in job_config.get("init_from") or ()
        }

    def batch_source(self, job: Job) -> BatchSource:
        source, precision = self.source(job), self.configs[job.config].job_config["precision"]
        if (source, precision) not in self._batch_sources:
            batches = BatchSource(source.data, torch.device("cpu"), float_type(precision))
            self._batch_sources[source, precision] = batches
        return self._batch_sources[source, precision]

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
            if self.training:
                raise UserFailure(message) from None
            if (at := location_of(nodes[0])) != NOWHERE:
                self.problems.append(Problem(at, message))
            else:
                self.note(suspects[0], message)
