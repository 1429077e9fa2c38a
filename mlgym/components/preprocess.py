"""Steps that are fitted on a job's training rows and then applied to every batch.

`fit` reads chunks of rows and keeps what it learns in buffers. It sums in numpy: the result then does not depend on the
number of threads, and busy cores do not stall it. `forward` runs under vmap and in CUDA graphs, so it neither branches
on values nor changes its input.
"""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

import mlgym.components.augment  # noqa: F401 (registers its steps)
from mlgym.core.data_spec import DataSpec
from mlgym.core.registry import register

Per = Literal["feature", "channel", "last_axis", "all"]


class Scaler(nn.Module):
    """`x * scale + shift`, which leaves a table's categorical columns as they are."""

    scale: Tensor
    shift: Tensor

    def __init__(self, data: DataSpec, per: Per | None) -> None:
        super().__init__()
        axes = range(1, len(data.shape) + 1)
        is_sequence = bool(data.columns) and len(data.shape) == 2
        per = per or ("last_axis" if is_sequence else "channel" if len(data.shape) > 2 else "feature")
        pooled = {"feature": axes[:0], "channel": axes[1:], "last_axis": axes[:-1], "all": axes}[per]
        self.axes = (0, *pooled)
        self.categorical = _categorical(data)
        if self.categorical and len(data.shape) in pooled:
            raise ValueError(f"`per: {per}` would mix categories with numbers. List `one_hot` before this step.")
        # A value for every input, even where they are shared: torch's kernel is vectorised only then.
        self.register_buffer("scale", torch.ones(data.shape))
        self.register_buffer("shift", torch.zeros(data.shape))

    def forward(self, x: Tensor) -> Tensor:
        # Rounded alike on every machine and in ONNX, since the last digit can decide a tree's split.
        if self.scale.dtype == torch.float64:
            return x.double() * self.scale + self.shift
        return torch.addcmul(self.shift, x.to(self.scale.dtype), self.scale)

    def _map(self, origin: Tensor, extent: Tensor, low: float = 0.0, width: float = 1.0) -> None:
        """Sends `origin` to `low`, and stretches `extent` to `width`."""
        smallest = torch.finfo(self.scale.dtype).tiny
        scale = (width / torch.where(extent > smallest, extent, 1.0)).to(self.scale.dtype)
        self.scale.copy_(scale[0])
        self.shift.copy_((low - origin * scale)[0])
        if self.categorical:
            self.scale[..., self.categorical] = 1
            self.shift[..., self.categorical] = 0


@register("preprocess", "standardize")
class Standardize(Scaler):
    """Scales inputs to mean 0 and deviation 1 on the training rows: per channel for images, else per feature.

    A constant input is only centred. `per: all` uses one mean and one deviation, and `per: last_axis` suits sequences.
    """

    def __init__(self, data: DataSpec, per: Per | None = None) -> None:
        super().__init__(data, per)

    def fit(self, batches: Iterable[Tensor]) -> None:
        self._map(*_mean_and_deviation(batches, self.axes))


@register("preprocess", "default")
class StandardizeTable(Scaler):
    """Standardizes a table's numbers, and leaves its categories as 0 and 1.

    Other data is left as it is, except that `mlp` has flat arrays standardized if they hold large numbers.
    A number that never varies in the training rows has no effect, except in an open set or without a target.
    """

    def __init__(self, data: DataSpec) -> None:
        super().__init__(data, None)
        self.ignores_constants = data.n_targets > 0 and not data.open_set  # else a new value may mark an outlier

    def fit(self, batches: Iterable[Tensor]) -> None:
        mean, deviation = _mean_and_deviation(batches, self.axes)
        if self.ignores_constants:
            deviation[deviation == 0] = math.inf
        self._map(mean, deviation)


@register("preprocess", "min_max")
class MinMax(Scaler):
    """Scales inputs so that the training rows span `low` to `high`: per channel for images, else per feature."""

    def __init__(self, data: DataSpec, low: float = 0.0, high: float = 1.0, per: Per | None = None) -> None:
        super().__init__(data, per)
        if low >= high:
            raise ValueError(f"`low` ({low}) must be below `high` ({high}).")
        self.low, self.high = low, high

    def fit(self, batches: Iterable[Tensor]) -> None:
        least = most = np.full(1, np.nan)
        for batch in batches:
            x = batch.numpy(force=True)
            least = np.fmin(least, np.fmin.reduce(x, self.axes, keepdims=True))
            most = np.fmax(most, np.fmax.reduce(x, self.axes, keepdims=True))
        origin, extent = torch.from_numpy(np.nan_to_num([least, most - least]))
        self._map(origin, extent, self.low, self.high - self.low)


@register("preprocess", "impute")
class Impute(nn.Module):
    """Fills missing numbers with the training rows' mean or median, or with zero.

    A column that is empty in the training rows is always 0, since the model has learnt nothing about its values.
    """

    fill: Tensor  # NaN for a categorical column, which is left alone, and infinity for an empty one

    def __init__(self, data: DataSpec, strategy: Literal["mean", "median", "zero"] = "mean") -> None:
        super().__init__()
        self.strategy = strategy
        self.categorical = _categorical(data)
        gaps = [column.has_missing for column in data.columns if column.categories is None]
        self.expects_gaps = any(gaps) or not data.columns
        self.register_buffer("fill", torch.zeros(data.shape))

    def fit(self, batches: Iterable[Tensor]) -> None:
        if self.strategy == "mean":
            self.fill.copy_(_mean_and_deviation(batches, (0,))[0][0] if self.expects_gaps else _mean(batches))
        elif self.strategy == "median":  # the one statistic that cannot be streamed
            rows = np.concatenate([batch.flatten(1).numpy(force=True) for batch in batches])
            present = (column[~np.isnan(column)].astype(np.float64) for column in rows.T)
            medians = np.array([np.median(values) if len(values) else 0.0 for values in present])
            self.fill.copy_(torch.from_numpy(medians).view_as(self.fill))
        if self.expects_gaps:
            empty = torch.stack([batch.isnan().all(0) for batch in batches]).all(0)
            self.fill[empty] = math.inf
        if self.categorical:
            self.fill[..., self.categorical] = math.nan

    def forward(self, x: Tensor) -> Tensor:
        if not self.expects_gaps:
            return x if self.training else torch.where(x.isnan(), self.fill, x)
        return torch.where(x.isnan(), self.fill, x).masked_fill(self.fill == math.inf, 0)


class Expand(nn.Module):
    """Replaces some columns with a 0/1 column for each of their values, and passes the others on."""

    source: Tensor  # for each output, the input column that it reads
    category: Tensor  # and the value that it stands for, or `number_mark` where it passes a number on
    number_mark = -1.0

    def __init__(self, data: DataSpec) -> None:
        super().__init__()
        self.width = len(data.columns) or data.n_features
        self.register_buffer("source", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("category", torch.zeros(0))

    def lay_out(self, values_by_column: dict[int, np.ndarray]) -> None:
        outputs = [values_by_column.get(index, np.array([self.number_mark])) for index in range(self.width)]
        source = np.repeat(np.arange(self.width), [len(values) for values in outputs])
        self.source = torch.from_numpy(source).to(self.source)
        self.category = torch.from_numpy(np.concatenate(outputs)).to(self.category)

    def expand(self, x: Tensor, is_number: Tensor) -> Tensor:
        values = x.gather(-1, self.source.expand(*x.shape[:-1], -1))
        return torch.where(is_number, values, values == self.category)


@register("preprocess", "one_hot")
class OneHot(Expand):
    """Gives each category in the training rows its own 0/1 column. Any other, or a missing one, is all zeros."""

    def __init__(self, data: DataSpec) -> None:
        super().__init__(data)
        self.sizes = {index: len(data.columns[index].categories or ()) for index in _categorical(data)}

    def fit(self, batches: Iterable[Tensor]) -> None:
        if not self.sizes:
            return
        seen = {index: np.zeros(size, dtype=bool) for index, size in self.sizes.items()}
        for batch in batches:
            for flags, codes in zip(seen.values(), batch.numpy(force=True)[..., list(seen)].T, strict=True):
                flags[codes[~np.isnan(codes)].astype(np.intp)] = True
        self.lay_out({index: np.flatnonzero(flags) for index, flags in seen.items()})

    def forward(self, x: Tensor) -> Tensor:
        return self.expand(x, self.category < 0) if len(self.source) else x


def _categorical(data: DataSpec) -> list[int]:
    return [index for index, column in enumerate(data.columns) if column.categories is not None]


def _mean(batches: Iterable[Tensor]) -> Tensor:
    """Of each input, where no number is missing. It takes a fraction of the time of `_mean_and_deviation`."""
    sums = [(len(batch), np.einsum("i...->...", batch.numpy(force=True), dtype=np.float64)) for batch in batches]
    counts, totals = zip(*sums, strict=True)
    return torch.from_numpy(np.sum(totals, axis=0) / sum(counts))


def _mean_and_deviation(batches: Iterable[Tensor], axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Over `axes`, without the missing values. Both are 0 where all are missing."""
    origin = None
    count = total = squares = np.zeros(())
    for batch in batches:
        x = batch.numpy(force=True).astype(np.float64)
        # Sums are taken around one of the values, which keeps them precise and constants exact.
        if origin is None:
            origin = np.fmax.reduce(x, axes, keepdims=True)
        elif np.isnan(origin).any():  # a column with no value so far
            origin = np.where(np.isnan(origin), np.fmax.reduce(x, axes, keepdims=True), origin)
        x -= origin
        part = x.sum(axes, keepdims=True)
        count = count + x.size // part.size
        if np.isnan(part).any():
            missing = np.isnan(x)
            x[missing] = 0
            count, part = count - missing.sum(axes, keepdims=True), x.sum(axes, keepdims=True)
        total = total + part
        squares = squares + np.square(x, out=x).sum(axes, keepdims=True)
    if origin is None:
        raise ValueError("There are no training rows to fit on.")
    mean, mean_square = total / np.maximum(count, 1), squares / np.maximum(count, 1)
    variance = mean_square - mean**2
    deviation = np.sqrt(np.where(variance > 1e-14 * mean_square, variance, 0))
    return torch.from_numpy(np.nan_to_num(origin) + mean), torch.from_numpy(deviation)
