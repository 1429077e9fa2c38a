"""Scores a split for all members of a stack at once, over all of its rows."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.torch.engines import Engine
from mlgym.backends.torch.member import Member, evaluation_size
from mlgym.backends.torch.randomness import EVALUATION, seed_globally, step_keys
from mlgym.backends.torch.steps import RowTable, neighbours
from mlgym.config.schema import metric_name
from mlgym.core.batch import Predictions
from mlgym.core.errors import InputError
from mlgym.core.job_config import Builder
from mlgym.data.source import DataSpec
from mlgym.scoring.metrics.base import Metric
from mlgym.scoring.outputs import complete

WIDEST_KEPT = 32  # values per row; built-in metrics read nothing wider, unless there are more classes
SHOWN = ("label", "value", "score", "reject", "probabilities")

Predicted = dict[Any, Tensor]  # a batch's predictions, with two keys that no model uses
TARGETS, LOSSES = range(2)


@dataclass(frozen=True)
class Scored:
    """One member's results on one split."""

    metrics: dict[str, float]
    predictions: Predictions  # of its neighbours too
    targets: Tensor
    row: int

    def arrays(self, rows: np.ndarray, data: DataSpec) -> dict[str, np.ndarray]:
        """What the run folder keeps of each row."""
        kept = {name: self.predictions[name][self.row] for name in SHOWN if name in self.predictions}
        if "probabilities" in kept:
            probabilities = kept.pop("probabilities")
            if data.positive is None and data.n_classes <= WIDEST_KEPT:  # else `score` says as much, or they are many
                kept["probabilities"] = probabilities.half()
        kept |= {"row": torch.from_numpy(rows), "target": self.targets[self.row]}
        narrow = {name: value.int() if value.dtype == torch.int64 else value for name, value in kept.items()}
        return {name: value.contiguous().cpu().numpy() for name, value in narrow.items()}


def build_metrics(nodes: list[dict[str, Any]], builder: Builder) -> dict[str, Any]:
    return {metric_name(node): builder.build(node) for node in nodes}


class Evaluator:
    table_type = RowTable

    def __init__(self, engine: Engine, pulse: Callable[[], None] = lambda: None) -> None:
        first = engine.members[0]
        self.engine, self.pulse, self.data = engine, pulse, first.network.predictor.data
        self.metrics = build_metrics(first.blueprint["metrics"], first.builder)
        self.size = evaluation_size(first.blueprint)
        custom = not all(isinstance(metric, Metric) for metric in self.metrics.values())
        self.widest = math.inf if custom else max(WIDEST_KEPT, self.data.n_outputs)
        self._tables: dict[str, RowTable] = {}

    @torch.no_grad()
    def score(self, split: str) -> list[Scored | None]:
        """None for a member whose fold has no such split."""
        members = self.engine.members
        if split not in self._tables:
            absent = np.empty(0, dtype=np.int64)
            self._tables[split] = self.table_type(
                members, lambda m: id(m.job.fold), lambda m: m.job.fold.splits.get(split, absent)
            )
        table = self._tables[split]
        keys = step_keys([m.job.seed for m in members], EVALUATION, 0, math.ceil(max(table.lengths) / self.size))
        keys = keys.to(table.feed.device)
        self.engine.set_training(False)
        scored: list[Scored | None] = []
        for run, length in neighbours(table.lengths, lambda length: length):
            scored += self._score(table, run, length, keys, split) if length else [None] * (run.stop - run.start)
        return scored

    def _predict(self, table: RowTable, run: slice, length: int, keys: Tensor) -> Iterator[Predicted]:
        for start, own_keys in zip(range(0, length, self.size), keys, strict=False):
            self.pulse()
            inputs = table.fetch(run, start, min(self.size, length - start), own_keys)
            predictions, loss = self.engine.predict(run, inputs)
            kept = {name: value for name, value in predictions.items() if self._keeps(value, loss)}
            y = inputs.y.expand(len(loss), *inputs.y.shape) if inputs.shared else inputs.y
            yield {LOSSES: loss, TARGETS: y, **kept}

    def _score(self, table: RowTable, run: slice, length: int, keys: Tensor, split: str) -> list[Scored]:
        outputs = joined(self._predict(table, run, length, keys), length)
        y, losses = outputs.pop(TARGETS), outputs.pop(LOSSES)
        predictions = complete(outputs, self.data, 2)
        columns = {"loss": losses.double().mean(1).tolist()}
        columns |= {name: _measure(metric, predictions, y) for name, metric in self.metrics.items()}
        return [
            Scored(self._named(member, split, {name: own[row] for name, own in columns.items()}), predictions, y, row)
            for row, member in enumerate(self.engine.members[run])
        ]

    def _keeps(self, value: Tensor, losses: Tensor) -> bool:
        return value.shape[:2] == losses.shape and math.prod(value.shape[2:]) <= self.widest

    def _named(self, member: Member, split: str, values: dict[str, float]) -> dict[str, float]:
        if evaluator := member.parts["evaluator"]:
            seed_globally(member.job.seed)
            member.network.eval()
            values |= evaluator(member.network.model, member.batches(split))
        return {f"{split}/{name}": float(value) for name, value in values.items()}


def joined(batches: Iterable[dict[Any, Tensor]], length: int) -> dict[Any, Tensor]:
    """What all batches have, as members by rows.

    Each batch is copied and let go: small tensors that stayed would split the heap, which then grows with every batch.
    """
    whole: dict[Any, Tensor] = {}
    start = 0
    for own in batches:
        stop = start + next(iter(own.values())).shape[1]
        if not start:
            whole = {name: value.new_empty(len(value), length, *value.shape[2:]) for name, value in own.items()}
        whole = {
            name: value.to(torch.promote_types(value.dtype, own[name].dtype))
            for name, value in whole.items()
            if name in own and own[name].shape[2:] == value.shape[2:]
        }
        for name, value in whole.items() if stop <= length else ():
            value[:, start:stop] = own[name]
        start = stop
    if start != length:
        raise InputError(f"There are predictions for {start:,} of {length:,} rows. A collator must keep every row.")
    return whole


def _measure(metric: Any, predictions: Predictions, targets: Tensor) -> list[float]:
    if hasattr(metric, "stacked"):
        return metric.stacked(predictions, targets).tolist()
    on_cpu = {name: value.cpu() for name, value in predictions.items()}
    # Outputs with NaN have no score, whatever a metric would make of them.
    broken = [any(bool(value[row].isnan().any()) for value in on_cpu.values()) for row in range(len(targets))]
    return [
        math.nan if broken[row] else float(metric({name: value[row] for name, value in on_cpu.items()}, own))
        for row, own in enumerate(targets.cpu())
    ]
