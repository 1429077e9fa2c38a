"""The models that a run selected, one entry for each experiment and algorithm."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

import mlgym


@dataclass(frozen=True)
class Model:
    """A finished job's model, and the rows on which it was scored."""

    results: mlgym.Results
    job: str

    @cached_property
    def module(self) -> nn.Sequential:
        return self.results.model(self.job)

    @cached_property
    def splits(self) -> dict[str, mlgym.Batch]:
        """The raw rows that decided nothing."""
        splits = {name: batch for name, batch in self.results.batches(self.job).items() if name != "val"}
        if not splits:
            raise mlgym.InputError("This run has no test rows.")
        return dict(sorted(splits.items(), key=lambda item: (item[0] != "test", item[0])))

    @property
    def data(self) -> mlgym.DataSpec:
        return next(iter(self.splits.values())).data

    @torch.no_grad()
    def __call__(self, x: Tensor) -> mlgym.Predictions:
        return predictions(self.module, x, self.data)


@dataclass(frozen=True)
class Selected:
    summary: dict[str, Any]  # a row of `Results.summary()`
    models: list[Model]  # one for each outer fold and seed that the test scores stand on


def predictions(module: nn.Module, x: Tensor, data: mlgym.DataSpec) -> mlgym.Predictions:
    outputs = module(x)
    return mlgym.complete(outputs if isinstance(outputs, dict) else {"logits": outputs}, data)


def selected(results: mlgym.Results) -> list[Selected]:
    """An algorithm with unfinished jobs has selected nothing yet, and is left out."""
    rows = results.summary().to_dict("records")
    return [
        Selected({str(key): value for key, value in row.items()}, [Model(results, job) for job in jobs])
        for row, jobs in zip(rows, results.selected_jobs(), strict=True)
        if jobs
    ]
