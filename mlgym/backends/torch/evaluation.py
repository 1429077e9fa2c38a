"""Scores a split for all members of a stack at once, over all of its rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.torch.engines import Engine
from mlgym.backends.torch.member import Member, evaluation_size
from mlgym.backends.torch.randomness import EVALUATION, seed_globally, step_keys
from mlgym.backends.torch.steps import RowTable, neighbours
from mlgym.scoring.evaluation import Scored, Scorer, joined

Predicted = dict[Any, Tensor]  # a batch's predictions, with two keys that no model uses
TARGETS, LOSSES = range(2)


class Evaluator:
    table_type = RowTable

    def __init__(self, engine: Engine, pulse: Callable[[], None] = lambda: None) -> None:
        first = engine.members[0]
        self.engine, self.pulse = engine, pulse
        self.scorer = Scorer(first.job_config["metrics"], first.builder, first.network.predictor.data)
        self.size = evaluation_size(first.job_config)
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
        keys = keys.to(table.batch_source.device)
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
            kept = {name: value for name, value in predictions.items() if self.scorer.needs(value, loss)}
            y = inputs.y.expand(len(loss), *inputs.y.shape) if inputs.shared else inputs.y
            yield {LOSSES: loss, TARGETS: y, **kept}

    def _score(self, table: RowTable, run: slice, length: int, keys: Tensor, split: str) -> list[Scored]:
        outputs = joined(self._predict(table, run, length, keys), length)
        y, losses = outputs.pop(TARGETS), outputs.pop(LOSSES)
        pairs = zip(self.engine.members[run], self.scorer.score(outputs, y, losses), strict=True)
        return [replace(scored, metrics=self._named(member, split, scored.metrics)) for member, scored in pairs]

    def _named(self, member: Member, split: str, values: dict[str, float]) -> dict[str, float]:
        if evaluator := member.parts["evaluator"]:
            seed_globally(member.job.seed)
            member.network.eval()
            values |= evaluator(member.network.model, member.batches(split))
        return {f"{split}/{name}": float(value) for name, value in values.items()}
