"""Losses made of other losses."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Literal, Protocol

import torch
from torch import Tensor, nn

from mlgym.core.batch import Batch, Predictions
from mlgym.core.errors import InputError
from mlgym.core.registry import register
from mlgym.core.signatures import PerMember


class TrainingBatches(Protocol):
    """What `prepare` is given."""

    def __iter__(self) -> Iterator[Batch]: ...

    def predict(self, x: Any) -> Predictions: ...


class FunctionModule(nn.Module):
    """A loss written as a function. Its settings become attributes, where `PerMember` numbers can be stacked."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function, self.settings, keywords = function, nn.Module(), {}
        if isinstance(function, partial) and not function.args:
            self.function, keywords = function.func, function.keywords
        self.names = tuple(keywords)
        for name, value in keywords.items():
            setattr(self.settings, name, value)

    def forward(self, *arguments: Any) -> Tensor:
        return self.function(*arguments, **{name: getattr(self.settings, name) for name in self.names})


def as_module(loss: Any) -> nn.Module:
    if not callable(loss):
        raise ValueError(f"A loss is written as a node, such as {{use: cross_entropy}}, not as {loss!r}.")
    return loss if isinstance(loss, nn.Module) else FunctionModule(loss)


class Composed(nn.Module):
    def __init__(self, terms: Iterable[Any]) -> None:
        super().__init__()
        self.terms = nn.ModuleList(map(as_module, terms))

    def prepare(self, model: nn.Module, train: TrainingBatches) -> None:
        for term in self.terms:
            if hasattr(term, "prepare"):
                term.prepare(model, train)  # type: ignore[operator]

    def total(self, predictions: Predictions, batch: Batch) -> Tensor:
        rows, values = len(batch.y), [term(predictions, batch) for term in self.terms]
        if any(value.shape not in ((rows,), (rows, 1)) for value in values):  # adding would broadcast them
            raise InputError(f"Each term of a loss returns one value for each of the {rows} rows. Do not average them.")
        return sum((value.flatten() for value in values[1:]), values[0].flatten())


@register("loss", "sum")
class Sum(Composed):
    """Adds up its `terms`, each a loss. Wrap one in `weighted` to give it a weight or a fitted scale."""

    def __init__(self, terms: list[Any]) -> None:
        if not terms:
            raise ValueError("`terms` needs at least one loss.")
        super().__init__(terms)

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        return self.total(predictions, batch)


@register("loss", "weighted")
class Weighted(Composed):
    """A loss times `weight`. With `scale: mean` it is first divided by its mean on the training rows.

    The mean is that of the untrained model, so each such term starts at its weight.
    """

    divisor: Tensor

    def __init__(self, loss: Any, weight: PerMember = 1.0, scale: Literal["none", "mean"] = "none") -> None:
        super().__init__([loss])
        self.weight, self.scale = weight, scale
        self.register_buffer("divisor", torch.ones(()))

    def prepare(self, model: nn.Module, train: TrainingBatches) -> None:
        super().prepare(model, train)
        if self.scale == "mean":
            mean = torch.cat([self.total(train.predict(batch.x), batch) for batch in train]).double().mean().item()
            self.divisor.fill_(abs(mean) if mean and math.isfinite(mean) else 1.0)

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        return self.total(predictions, batch) * (self.weight / self.divisor)
