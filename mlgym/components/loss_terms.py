"""Losses made of other losses."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, Protocol

import torch
from torch import Tensor, nn

from mlgym.core.batch import Batch, Predictions
from mlgym.core.errors import InputError, suggest
from mlgym.core.registry import register
from mlgym.core.signatures import PerMember

Terms = dict[str, Tensor]
"""What a loss gives, with one value for each row. `loss` is what is minimised, and the others are only logged."""


def row_terms(returned: Any, rows: int) -> Terms:
    """Checks what a loss has returned. A term other than `loss` may be one number for the whole batch."""
    terms = dict(returned) if isinstance(returned, Mapping) else {"loss": returned}
    if "loss" not in terms:
        raise InputError(f"A loss that returns a dict has what is minimised under 'loss', and this has {list(terms)}.")
    losses = terms.pop("loss")
    if not isinstance(losses, Tensor) or losses.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"A loss returns one value for each of the {rows} rows, not {_describe(losses)}. Do not average them."
        )
    checked = {"loss": losses.flatten()}
    for name, value in terms.items():
        if not isinstance(name, str) or not name or "/" in name or name == "lr":
            raise InputError(
                f"A term of a loss cannot be named {name!r}. Choose a word other than 'lr', with no slash."
            )
        value = losses.new_full((), value) if isinstance(value, int | float) else value
        if not isinstance(value, Tensor) or value.shape not in ((), (1,), (rows,), (rows, 1)):
            raise InputError(f"The term '{name}' is one number, or one for each row, not {_describe(value)}.")
        checked[name] = value.detach().to(losses.dtype).flatten().expand(rows)
    return checked


def _describe(value: Any) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


class TrainingBatches(Protocol):
    """What `prepare` is given."""

    @property
    def targets(self) -> Tensor: ...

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

    @property
    def is_function(self) -> bool:
        """False for an object that can be called, which holds its own settings."""
        return inspect.isroutine(self.function)

    def forward(self, *arguments: Any) -> Tensor:
        return self.function(*arguments, **{name: getattr(self.settings, name) for name in self.names})

    def __getattr__(self, name: str) -> Any:
        return getattr(self.settings, name) if name in vars(self).get("names", ()) else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        """A callback sets the function's settings through this. Any other new attribute would have no effect."""
        names = vars(self).get("names")
        if names is not None and name in names:
            setattr(self.settings, name, value)
        elif names is None or name in vars(self) or name.startswith("_"):
            super().__setattr__(name, value)
        else:
            raise InputError(f"The loss is a function, and has no setting '{name}'. {suggest(name, names)}")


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

    def total(self, predictions: Predictions, batch: Batch, factor: Tensor | None = None) -> Tensor | Terms:
        """The sum times `factor`. Named terms are passed on as they are."""
        first, *others = (row_terms(term(predictions, batch), len(batch.y)) for term in self.terms)
        for terms in others:
            if twice := (terms.keys() & first.keys()) - {"loss"}:
                raise InputError(f"Two parts of the loss have a term named '{min(twice)}'.")
            first |= terms | {"loss": first["loss"] + terms["loss"]}
        first["loss"] = first["loss"] if factor is None else first["loss"] * factor
        return first if len(first) > 1 else first["loss"]


@register("loss", "sum")
class Sum(Composed):
    """Adds up its `terms`, each a loss. Wrap one in `weighted` to give it a weight or a fitted scale."""

    def __init__(self, terms: list[Any]) -> None:
        if not terms:
            raise ValueError("`terms` needs at least one loss.")
        super().__init__(terms)

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor | Terms:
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
            losses = [row_terms(self.total(train.predict(batch.x), batch), len(batch.y))["loss"] for batch in train]
            mean = torch.cat(losses).double().mean().item()
            self.divisor.fill_(abs(mean) if mean and math.isfinite(mean) else 1.0)

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor | Terms:
        return self.total(predictions, batch, self.weight / self.divisor)
