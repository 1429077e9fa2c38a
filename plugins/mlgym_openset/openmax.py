"""OpenMax (Bendale and Boult, 2016)."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

import mlgym
from mlgym_openset.classifiers import Rejecting, largest_log_probability
from mlgym_openset.layers import perceptron
from mlgym_openset.roles import known_classes
from mlgym_openset.thresholds import Batches, collect


@mlgym.register("model", "openmax")
class OpenMax(Rejecting):
    """A `softmax` that moves activation to an unknown class, the more the further a row is from its class's mean.

    After training, a Weibull distribution is fitted to the `tail` largest distances among each class's correctly
    classified training rows. The `revised` most likely classes give up activation.
    """

    means: Tensor
    shapes: Tensor
    scales: Tensor

    def __init__(
        self,
        data: mlgym.DataSpec,
        hidden: Sequence[PositiveInt] = (256, 128),
        tail: Annotated[int, Field(ge=2)] = 20,
        revised: PositiveInt = 10,
    ) -> None:
        super().__init__()
        classes = known_classes(data)
        self.tail, self.revised = tail, min(revised, classes)
        self.layers = perceptron([data.n_features, *hidden, classes])
        self.register_buffer("means", torch.zeros(classes, classes))
        self.register_buffer("shapes", torch.ones(classes))
        self.register_buffer("scales", torch.full((classes,), math.inf))  # until fitted, nothing is rejected

    def forward(self, x: Tensor) -> mlgym.Predictions:
        logits = self.layers(x.flatten(1)).to(self.means.dtype)
        if self.training:
            return {"logits": logits}
        far = -(-(((logits[:, None] - self.means).norm(dim=2) / self.scales) ** self.shapes)).expm1()
        rank = logits.argsort(1, descending=True).argsort(1)
        given_up = logits * far * (1 - rank / self.revised).clamp(min=0)
        opened = torch.cat([logits - given_up, given_up.sum(1, keepdim=True)], 1)
        behind = opened[:, :-1].amax(1) - opened.amax(1)  # below zero where the unknown class leads
        decision = self.decide(largest_log_probability(opened) + behind)
        unknown = opened.softmax(1)[:, -1]
        return decision | {"logits": logits, "uncertainty": unknown, "reject": decision["reject"] | (behind < 0)}

    def finalize(self, train: Batches, val: Batches) -> None:
        from scipy.stats import weibull_min

        logits, y = collect(self, train, "logits")
        for index in range(len(self.means)):
            correct = logits[(y == index) & (logits.argmax(1) == index)]
            tail = (correct - correct.mean(0)).norm(dim=1).sort().values[-self.tail :]
            if len(tail) > 1 and 0 < tail[0] < tail[-1] < math.inf:  # a fit needs two different distances
                shape, _, scale = weibull_min.fit(tail.double().cpu().numpy(), floc=0)
                self.means[index], self.shapes[index], self.scales[index] = correct.mean(0), shape, scale
        super().finalize(train, val)
