"""Fits preprocessing on one fold's training rows. All jobs of the fold share the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlgym.backends.torch.batch_source import BatchSource, Collator, with_float_type
from mlgym.backends.torch.module_state import HOW_TO_STORE, Baseline, State, copied, locate, snapshot
from mlgym.backends.torch.randomness import seed_globally
from mlgym.backends.torch.state.encoding import without_unstorable
from mlgym.backends.work_item import Fitted
from mlgym.core.builder import Builder, BuildError
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.job_config import JobConfig, Node, dereferenced

VALUES_PER_CHUNK = 1 << 18

Step = tuple[Node, dict[str, Tensor] | None]
"""A step's node and, where an earlier run has fitted it, its tensors."""


@dataclass(frozen=True)
class _Chunks:
    batch_source: BatchSource
    collator: Collator | None
    rows: np.ndarray
    size: int
    earlier: nn.Sequential

    def __iter__(self) -> Iterator[Any]:
        for rows in torch.from_numpy(self.rows).split(self.size):
            yield self.earlier(self.batch_source.samples(rows, self.collator)[0])


@torch.no_grad()
def fit(
    planned: list[Step],
    job_config: JobConfig,
    batch_source: BatchSource,
    data: DataSpec,
    train: np.ndarray,
    builder: Builder,
) -> Fitted:
    seed_globally(0)
    collator = builder.build(job_config["collator"], data=data) if job_config["collator"] else None
    sample = batch_source.samples(torch.from_numpy(train[:2]), collator)[0]
    fitted = Fitted([node for node, _ in planned], [_shape(sample)])
    size = max(1, VALUES_PER_CHUNK // fitted.spec(data).n_features) if fitted.shapes[0] else job_config["batch_size"]
    steps = nn.Sequential().eval()
    for node, tensors in planned:
        step = builder.build(node, data=fitted.spec(data))
        try:
            if not isinstance(step, nn.Module):
                raise InputError(f"A preprocessing step is a torch.nn.Module, not a {type(step).__name__}.")
            with_float_type(step, batch_source.dtype).eval()
            fitted.states.append(_fit_step(step, _Chunks(batch_source, collator, train, size, steps), tensors))
            sample = step(sample)
        except Exception as error:
            raise BuildError(dereferenced(node)) from error
        steps.append(step)
        fitted.shapes.append(_shape(sample))
    return fitted


def _fit_step(step: nn.Module, chunks: _Chunks, tensors: dict[str, Tensor] | None) -> State:
    baseline = Baseline({"network": step})
    if tensors is not None:
        for name, tensor in tensors.items():
            owner, attribute = locate(step, name)
            if attribute in owner._parameters:
                getattr(owner, attribute).copy_(tensor)
            else:  # fitting may have made the buffer, or given it another shape
                owner._buffers[attribute] = tensor
        with_float_type(step, chunks.batch_source.dtype)
    elif hasattr(step, "fit"):
        step.fit(chunks)  # type: ignore[operator]
    state = snapshot(step, baseline)
    if lost := baseline.unstorable(state):
        raise InputError(f"What `fit` learns has to be stored, and {lost[0]}. {HOW_TO_STORE}")
    return without_unstorable(copied(state))


def _shape(batch: Any) -> tuple[int, ...]:
    return tuple(batch.shape[1:]) if isinstance(batch, Tensor) else ()
