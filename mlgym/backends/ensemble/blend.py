"""An ensemble's predictions, from those of its members. It is torch alone, so that it can be traced."""

from collections.abc import Sequence
from contextlib import suppress

from torch import Tensor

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


class Blend:
    """`job_config` is that of the first member. Of its post-processors, only those that decide a row apply again."""

    def __init__(self, job_config: JobConfig, data: DataSpec, builder: Builder) -> None:
        self.data, self.name = data, averaged_output(data)
        self.post_processors = [builder.build(node, data=data) for node in job_config["post_processors"]]

    def __call__(self, members: Sequence[Predictions], weights: Sequence[float]) -> Predictions:
        """For each member, its completed predictions for the same rows."""
        parts = [member[self.name].double() * weight for member, weight in zip(members, weights, strict=True)]
        return self.from_mean(sum(parts[1:], parts[0]))

    def from_mean(self, mean: Tensor) -> Predictions:
        is_regression = self.data.task_type is REGRESSION
        predictions = from_values(mean) if is_regression else from_probabilities(mean.clamp(0, 1), self.data)
        for post_processor in self.post_processors:
            with suppress(MissingPrediction, KeyError):  # it reads an output that only the member has
                predictions |= {
                    name: value for name, value in post_processor(predictions).items() if name in _DECISIONS
                }
        return complete(predictions, self.data)
