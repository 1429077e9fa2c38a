"""The samples on which an export is checked."""

import numpy as np
from torch import nn

from mlgym.components.preprocess import Scaler
from mlgym.core.errors import InputError
from mlgym.inference.torch_model import TorchModel

MOST_ROWS, FEWEST_ROWS, MOST_VALUES = 1000, 8, 1 << 21


def check_samples(model: TorchModel) -> tuple[np.ndarray, bool]:
    """Rows from all over the run's data, and True. Where that is out of reach or has changed, made-up ones."""
    count = max(FEWEST_ROWS, min(MOST_ROWS, MOST_VALUES // model.spec.n_features))
    total = model.data["rows"]
    positions = np.linspace(0, total - 1, max(FEWEST_ROWS, min(count, total))).astype(np.int64)
    try:
        return np.asarray(model.load_data().rows.samples(positions), model.data["dtype"]), True
    except InputError:
        return _made_up(model, count), False


def _made_up(model: TorchModel, count: int) -> np.ndarray:
    rng, spec, dtype = np.random.default_rng(0), model.spec, np.dtype(str(model.data["dtype"]))
    if dtype.kind != "f":
        return rng.integers(2, size=(count, *spec.shape)).astype(dtype)
    x = _unscaled(rng.normal(size=(count, *spec.shape)), model.network.predictor.preprocess)
    for index, column in enumerate(spec.columns):
        if column.categories is not None:
            x[:, index] = rng.integers(len(column.categories), size=count) if column.categories else np.nan
    return x.astype(dtype)


def _unscaled(x: np.ndarray, steps: nn.Sequential) -> np.ndarray:
    """Where a scaler knows the inputs' range, in that range."""
    scaler = next((step for step in steps if isinstance(step, Scaler) and step.scale.shape == x.shape[1:]), None)
    if scaler is None:
        return x
    scale, shift = scaler.scale.numpy(), scaler.shift.numpy()
    return (x - shift) / np.where(scale == 0, 1, scale)
