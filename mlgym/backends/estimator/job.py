"""Fits and scores one job's estimator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from datastack import default_storage
from mlgym.backends.estimator.model import EstimatorModel
from mlgym.backends.estimator_files import UntrustedTypes
from mlgym.backends.in_turn import Finished
from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.module_state import State, snapshot
from mlgym.backends.torch.network import build_network
from mlgym.backends.torch.randomness import seed_globally
from mlgym.backends.torch.stored_model import load_network
from mlgym.backends.work_item import JobSpec
from mlgym.components.loss_terms import FunctionModule
from mlgym.core.batch import Batch, Predictions
from mlgym.core.builder import Builder
from mlgym.core.errors import InputError
from mlgym.core.task import UNKNOWN
from mlgym.scoring.evaluation import Scored, Scorer

CHECKED_ROWS = 64


class EstimatorJob:
    def __init__(self, job: JobSpec, source: BatchSource, base: Path) -> None:
        self.job, self.source, self.config = job, source, job.job_config
        self.builder = Builder(base, {"data": source.data}, storage=default_storage())
        self.network = build_network(self.config, job.seed, job.data, job.fitted, self.builder).eval()
        self.model = cast(EstimatorModel, self.network.model)
        self.scorer = Scorer(self.config["metrics"], self.builder, self.network.predictor.data)

    def batch(self, rows: np.ndarray) -> Batch:
        collator = self.builder.root(self.config, "collator")
        return self.network.batch(*self.source.fetch(torch.tensor(rows), collator))

    def run(self, check_stored: bool) -> Finished:
        fold, targets = self.job.fold, self.source.data.targets
        known = fold.train[targets[fold.train] != UNKNOWN] if self.job.data.task_type.has_classes else fold.train
        train = self.batch(known)
        seed_globally(self.job.seed)
        self.model.fit(train.x, train.y.numpy().copy(), self.job.seed)
        if self.job.data.open_set and self.job.data.positive is None:
            val = self.batch(fold.val)
            self.model.fit_threshold(val.x, val.y)
        loss = self.network.loss.function if isinstance(self.network.loss, FunctionModule) else self.network.loss
        if hasattr(loss, "prepare"):
            loss.prepare(self.model, _Batches(self, train))  # type: ignore[operator]
        splits = dict.fromkeys(["val", *fold.scored, *self.config["track"]])
        scored = {name: self._score(fold.splits[name]) for name in splits if len(fold.splits.get(name, ()))}
        state = snapshot(self.network) | {"steps": self.job.fitted.nodes, "shapes": self.job.fitted.shapes}
        if check_stored:
            self._check_stored(state, self.batch(known[:CHECKED_ROWS]))
        return Finished(state, scored)

    def _score(self, rows: np.ndarray) -> Scored:
        batch = self.batch(rows)
        seed_globally(self.job.seed)
        predictions = self.network.predictor.predict(batch.x)
        terms = self.network.row_terms(predictions, batch)
        outputs = {name: value[None] for name, value in predictions.items()}
        (scored,) = self.scorer.score(outputs, batch.y[None], terms.pop("loss")[None])
        further = {name: values.double().mean() for name, values in terms.items()}
        if evaluator := self.builder.root(self.config, "evaluator"):
            further |= evaluator(self.model, _Batches(self, batch))
        return replace(scored, metrics=scored.metrics | {name: float(value) for name, value in further.items()})

    def _check_stored(self, state: State, batch: Batch) -> None:
        job, builder = self.job, Builder(self.builder.base, {"data": self.source.data}, storage=default_storage())
        try:
            rebuilt = load_network(self.config, job.seed, job.data, job.fitted, state, builder).model
        except UntrustedTypes as error:
            raise InputError(
                f"{error} Replace a lambda with a named function, or register the model with trusted_types=[…]."
            ) from None
        outputs = []
        for model in (self.model, rebuilt):
            seed_globally(job.seed)
            outputs.append(model(batch.x))
        if not all(torch.allclose(value, outputs[1][name], equal_nan=True) for name, value in outputs[0].items()):
            raise InputError("Loaded again from what would be stored, the estimator gives other predictions.")


@dataclass(frozen=True)
class _Batches:
    """A split as hooks and evaluators take it."""

    job: EstimatorJob
    whole: Batch

    @property
    def targets(self) -> Tensor:
        return self.whole.y

    def predict(self, x: Any) -> Predictions:
        return self.job.network.predictor.predict(x)

    def __iter__(self) -> Iterator[Batch]:
        yield self.whole
