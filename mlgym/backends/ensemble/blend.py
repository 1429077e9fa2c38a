"""An ensemble's predictions, from those of its members. It is torch alone, so that it can be traced."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.ensemble.pooling import Pooling, decisions, log_share
from mlgym.backends.estimator.outputs import from_probabilities, from_values
from mlgym.core.batch import Predictions
from mlgym.core.builder import Builder
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import MissingPrediction
from mlgym.core.job_config import JobConfig
from mlgym.core.task import REGRESSION
from mlgym.scoring.outputs import complete

_DECISIONS = ("label", "reject")


def averaged_output(data: DataSpec) -> str:
    return "value" if data.task_type is REGRESSION else "probabilities"


def stored_outputs(arrays: dict[str, np.ndarray], job: str, split: str) -> Predictions:
    """Those in a predictions file that an ensemble may need."""
    keys = {name: f"{job}/{split}/{name}" for name in ("value", "probabilities", "score", "target")}
    return {name: torch.tensor(arrays[key]) for name, key in keys.items() if key in arrays}


def contribution(member: Predictions, quantiles: Tensor | None, data: DataSpec) -> Tensor:
    """What an ensemble averages of a member. Where scores are pooled, the last column is the member's."""
    output = member[averaged_output(data)].double()
    return output if quantiles is None else torch.cat([output, log_share(member["score"], quantiles, data)[:, None]], 1)


class Blend:
    """`job_config` is that of the first member. Of its post-processors, only those that decide a row apply again."""

    def __init__(self, job_config: JobConfig, data: DataSpec, builder: Builder) -> None:
        self.data = data
        self.post_processors = [builder.build(node, data=data) for node in job_config["post_processors"]]

    def __call__(
        self, members: Sequence[Predictions], weights: Sequence[float], pooling: Pooling | None
    ) -> Predictions:
        """For each member, its completed predictions for the same rows."""
        parts = [
            contribution(member, pooling["quantiles"][index] if pooling else None, self.data) * weight
            for index, (member, weight) in enumerate(zip(members, weights, strict=True))
        ]
        return self.from_mean(sum(parts[1:], parts[0]), pooling["threshold"] if pooling else None)

    def from_mean(self, mean: Tensor, threshold: Tensor | None) -> Predictions:
        """There is a threshold where scores are pooled: one, or one for each row."""
        if self.data.task_type is REGRESSION:
            predictions = from_values(mean)
        elif threshold is None:
            predictions = from_probabilities(mean.clamp(0, 1), self.data)
        else:
            predictions = from_probabilities(mean[:, :-1].clamp(0, 1), self.data)
            predictions |= decisions(mean[:, -1], threshold, self.data)
        for post_processor in self.post_processors:
            with suppress(MissingPrediction, KeyError):  # it reads an output that only the member has
                predictions |= {
                    name: value for name, value in post_processor(predictions).items() if name in _DECISIONS
                }
        return complete(predictions, self.data)
