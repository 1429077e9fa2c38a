"""Runs an engine over all rows of a split, and has the predictions scored."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.torch.engines import Engine
from mlgym.backends.torch.member import Member, evaluation_size
from mlgym.backends.torch.network import take_terms
from mlgym.backends.torch.state.shared import SharedState
from mlgym.backends.torch.steps import RowTable, evaluation_keys, neighbours
from mlgym.core.errors import Misfit
from mlgym.scoring.evaluation import Scored, Scorer, joined

Predicted = dict[Any, Tensor]  # a batch's predictions, with two keys that no model uses
TARGETS, LOSSES = range(2)


class Evaluation:
    table_type = RowTable

    def __init__(
        self, engine: Engine, scorer: Scorer, shared: SharedState, between_batches: Callable[[], None]
    ) -> None:
        self.engine, self.scorer, self.shared, self.between_batches = engine, scorer, shared, between_batches
        self.size = evaluation_size(engine.members[0].config)
        self._tables: dict[str, RowTable] = {}

    @torch.no_grad()
    def score(self, split: str) -> dict[Member, Scored]:
        """For the members whose fold has such a split."""
        members, absent = self.engine.members, np.empty(0, dtype=np.int64)
        if split not in self._tables:
            self._tables[split] = self.table_type(
                members,
                self.shared,
                lambda member: id(member.job.fold),
                lambda member: member.job.fold.splits.get(split, absent),
                evaluation_keys(members, self.size),
            )
        table, scored = self._tables[split], {}
        self.engine.scoring.disturb()
        for run, length in neighbours(table.lengths, lambda length: length):
            if length:
                outputs = joined(self._predict(table, run, length), length)
                y, losses = outputs.pop(TARGETS), outputs.pop(LOSSES)
                terms = {name: values.double().mean(1).tolist() for name, values in take_terms(outputs).items()}
                if taken := terms.keys() & self.scorer.metrics.keys():
                    raise Misfit(f"'{min(taken)}' is both a metric and a term of the loss. Rename one of them.")
                for member, found in zip(members[run], self.scorer.score(outputs, y, losses), strict=True):
                    means = {name: column[found.row] for name, column in terms.items()}
                    scored[member] = replace(found, metrics=prefixed(split, found.metrics | means))
        return scored

    def _predict(self, table: RowTable, run: slice, length: int) -> Iterator[Predicted]:
        for batch, start in enumerate(range(0, length, self.size)):
            self.between_batches()
            inputs = table.fetch(run, batch, start, min(self.size, length - start))
            predictions, loss = self.engine.predict(run, inputs)
            kept = {name: value for name, value in predictions.items() if self.scorer.needs(value, loss)}
            y = inputs.y.expand(len(loss), *inputs.y.shape) if inputs.one_batch else inputs.y
            yield {LOSSES: loss, TARGETS: y, **kept}


def prefixed(split: str, metrics: dict[str, Any]) -> dict[str, float]:
    return {f"{split}/{name}": float(value) for name, value in metrics.items()}
