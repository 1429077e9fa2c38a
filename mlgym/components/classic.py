"""The original's ways of naming an output, scaling a gradient, scheduling a rate and encoding columns."""

from collections.abc import Iterable
from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torch.optim import Optimizer, lr_scheduler

from mlgym.components.loss_terms import Composed, Terms, row_terms
from mlgym.components.preprocess import Expand, Standardize
from mlgym.core.batch import Batch, Predictions
from mlgym.core.data_spec import DataSpec
from mlgym.core.registry import register


@register("loss", "classic_summed")
class Summed(Composed):
    """A `loss` with the gradient of its sum over the batch. Its reported value stays the mean."""

    def __init__(self, loss: Any) -> None:
        super().__init__([loss])

    def forward(self, predictions: Predictions, batch: Batch) -> Terms:
        terms = row_terms(self.total(predictions, batch), len(batch.y))
        losses = terms["loss"]
        return terms | {"loss": losses.detach() + (losses - losses.detach()) * len(batch.y)}


@register("post_processor", "classic_output")
def output(predictions: Predictions, name: str) -> Predictions:
    """Publishes a model's bare output as `name`, unless the model does so itself."""
    return {name: predictions["logits"]} if name not in predictions and "logits" in predictions else {}


@register("scheduler", "classic_lambda")
def lambda_lr(optimizer: Optimizer, lr_lambda: Any) -> lr_scheduler.LambdaLR:
    """torch's LambdaLR, with a function that is injected."""
    if not callable(lr_lambda):
        raise ValueError("`lr_lambda` must be an injected function of the epoch.")
    return lr_scheduler.LambdaLR(optimizer, lr_lambda)


@register("preprocess", "classic_encode")
class Encode(Expand):
    """Standardizes the `continuous` columns, and gives each value in a `categorical` one a 0/1 column in its place."""

    number_mark = torch.nan  # a category may be any number

    def __init__(self, data: DataSpec, categorical: list[NonNegativeInt], continuous: list[NonNegativeInt]) -> None:
        super().__init__(data)
        named = categorical + continuous
        if len(data.shape) != 1 or max(named, default=0) >= data.n_features or len(set(named)) < len(named):
            raise ValueError(f"Name each column once, by its position in a flat sample. Samples are {data.shape}.")
        self.categorical = categorical
        self.scaler = Standardize(data)
        self.scaler.categorical = sorted(set(range(self.width)) - set(continuous))  # which it leaves as they are

    def fit(self, batches: Iterable[Tensor]) -> None:
        self.scaler.fit(batches)
        seen = torch.cat([batch[:, self.categorical] for batch in batches]).to(self.category)
        by_column = zip(self.categorical, seen.T, strict=True)
        self.lay_out({column: values.unique().numpy() for column, values in by_column})

    def forward(self, x: Tensor) -> Tensor:
        return self.expand(self.scaler(x), self.category.isnan())
