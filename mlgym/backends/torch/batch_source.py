"""Turns row positions into tensors on the device."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from datastack import ArrayDataset
from mlgym.backends.torch.gpu import free_bytes, is_gpu
from mlgym.core.errors import InputError
from mlgym.data.source import Data

Module = TypeVar("Module", bound=torch.nn.Module)
Collator = Callable[[list[tuple[Any, Any]]], tuple[Any, Any]]
_WITH_EXTRA = "inputs with extra columns"


def float_type(precision: str) -> torch.dtype:
    """The type of weights and inputs. In bfloat16 only the model's arithmetic is narrower."""
    return torch.float64 if precision == "float64" else torch.float32


def with_float_type(module: Module, dtype: torch.dtype) -> Module:
    """Casts in place. `module.to(dtype)` would also cast complex tensors, and so drop their imaginary parts."""
    for part in module.modules():
        for name, tensor in (*part._parameters.items(), *part._buffers.items()):
            if tensor is not None and tensor.dtype == torch.complex128:
                raise InputError(
                    f"`{name}` of {type(part).__name__} is complex128, which cannot be stored. Use complex64."
                )
    return module.double() if dtype == torch.float64 else module.float()


def to_device(value: Any, device: torch.device, dtype: torch.dtype) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = torch.from_numpy(value if value.flags.writeable else value.copy())
    if isinstance(value, Tensor):
        # Unpinned memory has been read by the time the call returns, so there is no need to wait for the GPU.
        non_blocking = is_gpu(device) and value.is_cpu and not value.is_pinned()
        return value.to(device, dtype if value.is_floating_point() else None, non_blocking=non_blocking)
    if isinstance(value, Mapping):
        return {key: to_device(item, device, dtype) for key, item in value.items()}
    return type(value)(to_device(item, device, dtype) for item in value) if type(value) in (list, tuple) else value


def without_extra(x: Any) -> tuple[Any, dict[str, Tensor]]:
    """The model's inputs and the extra columns, from what `fetch` gives."""
    return tuple(x[_WITH_EXTRA]) if isinstance(x, dict) and _WITH_EXTRA in x else (x, {})


class BatchSource:
    """One copy of the data serves every job, fold and split in a worker."""

    def __init__(self, data: Data, device: torch.device, dtype: torch.dtype) -> None:
        self.data, self.device, self.dtype = data, device, dtype
        self.y = to_device(data.targets, device, dtype)
        self.extra = {column.name: to_device(values, device, dtype) for column, values in data.encoded_extra.items()}
        self.x: Tensor | None = None  # the inputs, if they are one array of numbers
        self._host_x: Tensor | None = None
        if isinstance(data.rows, ArrayDataset) and data.rows.in_memory and data.rows.x.dtype.kind in "biuf":
            with warnings.catch_warnings(action="ignore"):  # that the array is read-only: it is only read
                self.x = self._host_x = torch.from_numpy(np.ascontiguousarray(data.rows.x))
            if is_gpu(device) and self.x.nbytes < free_bytes(device) // 3:
                with suppress(torch.OutOfMemoryError):  # another process may have taken the memory since
                    self.x = self.x.to(device)

    def move_to_host(self) -> None:
        """From there, each batch is copied as it is needed. No result depends on where the data lies."""
        self.x = self._host_x

    def fetch(self, rows: Tensor, collator: Collator | None = None) -> tuple[Any, Tensor]:
        """Inputs and targets. Extra columns travel inside the inputs, so that stacks and replays need not know them."""
        x, y = self.samples(rows, collator)
        if not self.extra:
            return x, y
        rows = to_device(rows, self.device, self.dtype)
        return {_WITH_EXTRA: (x, {name: values[rows] for name, values in self.extra.items()})}, y

    def samples(self, rows: Tensor, collator: Collator | None = None) -> tuple[Any, Tensor]:
        """The model's inputs, and the targets. Resident data also takes `rows` with a leading axis of members."""
        if collator:
            positions = rows.cpu().numpy()
            pairs = zip(self.data.rows.samples(positions), self.data.targets[positions].tolist(), strict=True)
            x, y = collator(list(pairs))
            return to_device(x, self.device, self.dtype), to_device(torch.as_tensor(y), self.device, self.dtype)
        if self.x is not None and self.x.device == rows.device == self.device and rows.ndim == 1:  # the fewest calls
            x = self.x.index_select(0, rows)
            return x.to(self.dtype) if x.is_floating_point() else x, self.y.index_select(0, rows)
        if self.x is not None:
            x = self.x.index_select(0, rows.flatten().to(self.x.device)).unflatten(0, rows.shape)
        else:
            samples = self.data.rows.samples(rows.cpu().numpy())
            x = default_collate(samples) if isinstance(samples, list) else samples
        return to_device(x, self.device, self.dtype), self.y[to_device(rows, self.device, self.dtype)]
