"""A finished job's outputs for its splits, computed again from its stored weights as they were for its scores."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from datastack import default_storage
from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.evaluation import TARGETS, Predicted
from mlgym.backends.torch.member import evaluation_size
from mlgym.backends.torch.module_state import State
from mlgym.backends.torch.network import take_terms
from mlgym.backends.torch.randomness import EVALUATION, seed_globally, step_keys
from mlgym.backends.torch.state.shared import SharedState
from mlgym.backends.torch.stored_model import load_network
from mlgym.backends.work_item import Fitted, JobSpec
from mlgym.core.batch import Predictions
from mlgym.core.builder import Builder
from mlgym.scoring.evaluation import Scorer, joined


@torch.no_grad()
def predict_splits(
    job: JobSpec, source: BatchSource, base: Path, state: State, splits: dict[str, np.ndarray], scorer: Scorer
) -> dict[str, tuple[Predictions, Tensor]]:
    """Outputs and targets, with a leading axis for the one member."""
    config, size = job.job_config, evaluation_size(job.job_config)

    def batches(rows: Tensor) -> Iterator[Predicted]:
        builder = Builder(base, {"data": source.data}, storage=default_storage())
        # Built for each split, since scoring one may change it.
        network = load_network(config, job.seed, job.data, Fitted(state["steps"], state["shapes"]), state, builder)
        collator, parts = builder.root(config, "collator"), rows.split(size)
        seed_globally(job.seed)
        for part, key in zip(parts, step_keys([job.seed], EVALUATION, 0, len(parts))[:, 0], strict=True):
            x, y = source.fetch(part, collator)
            predictions, losses = network(x, y, KeyedDraws(key))
            take_terms(predictions)
            outputs = {name: value[None] for name, value in predictions.items()}
            yield {
                TARGETS: y[None],
                **{name: value for name, value in outputs.items() if scorer.needs(value, losses[None])},
            }

    found = {}
    for name, rows in splits.items():
        with SharedState(config, network_only=True).preserved():
            outputs = joined(batches(torch.tensor(rows)), len(rows))
        found[name] = outputs, outputs.pop(TARGETS)
    return found
