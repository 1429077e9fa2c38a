"""Fits preprocessing on one fold's training rows. All jobs of the fold share the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlgym.backends.torch.batch_source import BatchSource, Collator
from mlgym.backends.torch.module_state import attributes, is_plain, mark_as_built, snapshot
from mlgym.backends.torch.network import Fitted
from mlgym.backends.torch.randomness import seed_globally
from mlgym.core.errors import InputError
from mlgym.core.job_config import Builder, BuildError, JobConfig, component_of, dereferenced
from mlgym.data.source import DataSpec

VALUES_PER_CHUNK = 1 << 18


def steps_for(job_config: JobConfig, data: DataSpec) -> list[dict[str, Any]]:
    """The config's steps, after those that the columns need: missing values and categories are no numbers to scale."""
    needed = {
        "impute": any(column.has_missing and column.categories is None for column in data.columns),
        "one_hot": any(column.categories is not None for column in data.columns),
    }
    listed = {component_of(node).variant: node for node in job_config["preprocess"]}
    first = [
        listed.get(name, {"use": f"preprocess/{name}"}) for name, wanted in needed.items() if wanted or name in listed
    ]
    return first + [node for node in job_config["preprocess"] if component_of(node).variant not in needed]


@dataclass(frozen=True)
class _Chunks:
    batch_source: BatchSource
    collator: Collator | None
    rows: np.ndarray
    size: int
    earlier: nn.Sequential

    def __iter__(self) -> Iterator[Any]:
        for rows in torch.from_numpy(self.rows).split(self.size):
            yield self.earlier(self.batch_source.fetch(rows, self.collator)[0])


@torch.no_grad()
def fit(
    job_config: JobConfig, batch_source: BatchSource, data: DataSpec, train: np.ndarray, builder: Builder
) -> Fitted:
    seed_globally(0)
    collator = builder.build(job_config["collator"], data=data) if job_config["collator"] else None
    sample = batch_source.fetch(torch.from_numpy(train[:2]), collator)[0]
    fitted = Fitted(steps_for(job_config, data), [_shape(sample)])
    size = max(1, VALUES_PER_CHUNK // fitted.spec(data).n_features) if fitted.shapes[0] else job_config["batch_size"]
    steps, state = nn.Sequential().eval(), {"weights": {}, "attributes": {}}  # type: ignore[var-annotated]
    for index, node in enumerate(fitted.nodes):
        step = builder.build(node, data=fitted.spec(data))
        try:
            if not isinstance(step, nn.Module):
                raise InputError(f"A preprocessing step is a torch.nn.Module, not a {type(step).__name__}.")
            step.to(batch_source.dtype).eval()
            mark_as_built(step)
            _fit_step(step, _Chunks(batch_source, collator, train, size, steps))
            sample = step(sample)
        except Exception as error:
            raise BuildError(dereferenced(node)) from error
        for part, values in snapshot(step).items():
            state[part] |= {f"{index}.{name}": value for name, value in values.items()}
        steps.append(step)
        fitted.shapes.append(_shape(sample))
    return Fitted(fitted.nodes, fitted.shapes, state)


def _fit_step(step: nn.Module, chunks: _Chunks) -> None:
    before = attributes(step)
    if hasattr(step, "fit"):
        step.fit(chunks)  # type: ignore[operator]
    stores_itself = type(step).get_extra_state is not nn.Module.get_extra_state
    for name, value in attributes(step).items():
        # An object such as a scikit-learn estimator may have been fitted in place, and would reach no job.
        changed = value is not before.get(name) or hasattr(value, "fit")
        if changed and not is_plain(value) and not stores_itself:
            raise InputError(
                f"What `fit` learns has to be stored, and '{name}' is a {type(value).__name__}. "
                "Keep it in buffers, or define get_extra_state and set_extra_state."
            )


def _shape(batch: Any) -> tuple[int, ...]:
    return tuple(batch.shape[1:]) if isinstance(batch, Tensor) else ()
