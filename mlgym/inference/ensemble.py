"""An ensemble's members, built again from their run folder."""

from typing import Any

from mlgym.backends.ensemble.blend import Blend
from mlgym.backends.ensemble.pooling import Pooling
from mlgym.core.batch import Predictions
from mlgym.inference.torch_model import TorchModel
from mlgym.scoring.evaluation import SHOWN


class EnsembleModel:
    def __init__(self, members: list[TorchModel], weights: list[float], pooling: Pooling | None) -> None:
        first = members[0]
        self.members, self.weights, self.pooling, self.data = members, weights, pooling, first.data
        self.fills_gaps = all(member.fills_gaps for member in members)
        with first.unchanged_code():
            self.blend = Blend(first.job_config, first.spec, first.builder)

    def forward(self, x: Any) -> Predictions:
        return self._blended([member.forward(x) for member in self.members])

    def predict(self, samples: Any, chunk: int = 0) -> Predictions:
        return self._blended([member.predict(samples, chunk) for member in self.members])

    def _blended(self, outputs: list[Predictions]) -> Predictions:
        predictions = self.blend(outputs, self.weights, self.pooling)
        return {name: predictions[name] for name in SHOWN if name in predictions}
