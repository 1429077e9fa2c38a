"""Scores weighted means of predictions, both to choose an ensemble and to report it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mlgym.backends.ensemble.blend import Blend
from mlgym.components.loss_terms import row_terms
from mlgym.core.batch import Batch
from mlgym.core.builder import Builder
from mlgym.core.data_spec import DataSpec
from mlgym.core.job_config import JobConfig
from mlgym.scoring.evaluation import Scored, Scorer


@dataclass(frozen=True)
class _TrainingRows:
    """All that a loss's `prepare` can be given here."""

    targets: Tensor


class BlendScorer:
    def __init__(
        self, job_config: JobConfig, first_member: JobConfig, data: DataSpec, train_targets: Tensor, builder: Builder
    ) -> None:
        builder.injected["data"] = self.data = data
        self.blend, self.scorer = Blend(first_member, data, builder), Scorer(job_config["metrics"], builder, data)
        self.loss = builder.root(job_config, "loss")
        if isinstance(self.loss, torch.nn.Module):
            self.loss.double().eval()
        if hasattr(self.loss, "prepare"):
            self.loss.prepare(None, _TrainingRows(train_targets))

    @torch.no_grad()
    def score(self, means: Tensor, targets: Tensor, thresholds: Tensor | None = None) -> list[Scored]:
        """`means` are ensembles by rows, and each has a threshold if it pools scores. The loss is given no inputs."""
        shape, targets = means.shape[:2], targets.expand(len(means), *targets.shape)
        by_row = None if thresholds is None else thresholds.repeat_interleave(shape[1])
        predictions = self.blend.from_mean(means.flatten(0, 1), by_row)
        batch = Batch(None, targets.flatten(0, 1), self.data)
        losses = row_terms(self.loss(predictions, batch), len(batch.y))["loss"]
        outputs = {name: value.unflatten(0, shape) for name, value in predictions.items()}
        return self.scorer.score(outputs, targets, losses.unflatten(0, shape))
