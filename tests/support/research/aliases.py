"""State that two names reach, or that lies where it is easily overlooked."""

import datetime
import fractions
import queue
import threading

import numpy as np
import torch

from support.research.base import Net, each_epoch, idiom
from support.research.late_changes import AtSecondEpoch, Counting, Evaluated, by_evaluator

# Tensors that share memory


@idiom()
class SwapsData(Counting):
    def setup(self):
        self.register_buffer("other", torch.zeros_like(self.head.bias))

    def after_step(self):
        super().after_step()
        if self.steps == 20:
            self.head.bias.data, self.other.data = self.other.data, self.head.bias.data


@idiom()
class KeepsOldData(Counting):
    def after_step(self):
        super().after_step()
        if self.steps == 20:
            old = self.head.weight.data
            self.head.weight.data = torch.zeros_like(old)
            self.head.bias.add_(old[:, 0])


@idiom()
class BufferLooksAtWeight(Counting):
    def setup(self):
        self.register_buffer("shift", torch.zeros_like(self.head.bias))

    def after_step(self):
        super().after_step()
        if self.steps == 36:
            self.shift = self.head.bias.detach()

    def forward(self, x):
        return super().forward(x) + self.shift


# Gradients that the user's parts keep


@idiom("optimizer")
class KeepsLastGradient(torch.optim.Optimizer):
    def __init__(self, params, lr: float):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            last = self.state[weight].get("last", weight.grad)
            weight.sub_(2 * weight.grad - last, alpha=self.param_groups[0]["lr"])
            self.state[weight]["last"] = weight.grad


@idiom("optimizer")
class HalvesGradientsInsteadOfZeroing(torch.optim.SGD):
    def __init__(self, params, lr: float):
        super().__init__(params, lr)

    def zero_grad(self):
        for weight in self.param_groups[0]["params"]:
            if weight.grad is not None:
                weight.grad.mul_(0.5)


@idiom("optimizer")
class DecaysWhenZeroing(HalvesGradientsInsteadOfZeroing):
    def zero_grad(self):
        for weight in self.param_groups[0]["params"]:
            weight.grad = None
            weight.data.mul_(0.99)


@idiom("optimizer")
class KeepsAMaskAndACount(torch.optim.SGD):
    def __init__(self, params, lr: float):
        super().__init__(params, lr)

    def step(self):
        for weight in self.param_groups[0]["params"]:
            state = self.state[weight]
            state.setdefault("small", weight.abs() < 0.1)
            state["count"] = state.get("count", torch.tensor(0)) + 1
            weight.grad.masked_fill_(state["small"] & (state["count"] & 1).bool(), 0)
        super().step()


@idiom("scheduler")
class ResetsOneStepCount(AtSecondEpoch):
    def change(self, weights):
        self.optimizer.state[weights[2]]["step"].zero_()


# Collators and evaluators that read more than their arguments


@idiom("collator")
class AugmentsWhileTraining:
    def __init__(self, model):
        self.model = model

    def __call__(self, rows):
        x, y = torch.utils.data.default_collate(rows)
        return x * 0.5 if self.model.training else x, y


HISTORY = []


class ClearsHistory(Net):
    def setup(self):
        HISTORY.clear()


@idiom("evaluator", model=ClearsHistory)
def shrinks_unless_best(model, batches):
    HISTORY.append(float(sum(model(batch.x).std() for batch in batches)))
    model.head.weight.mul_(1.0 if HISTORY[-1] == max(HISTORY) else 0.5)
    return {}


# State in objects of other libraries


@each_epoch()
class LargeArray(Net):
    def setup(self):
        self.gains = np.ones(200_000)

    def end_epoch(self, epoch):
        self.gains[0] = 0.5 if epoch == 2 else 1.0

    def features(self, x):
        return super().features(x) * self.gains[0]


@each_epoch()
class ThreadLocal(Net):
    def setup(self):
        self.local = threading.local()
        self.local.gain = 1.0

    def end_epoch(self, epoch):
        self.local.gain = 0.5 if epoch == 2 else 1.0

    def features(self, x):
        return super().features(x) * self.local.gain


@by_evaluator
class QueueOfWeights(Evaluated):
    def setup(self):
        self.earlier = queue.Queue()

    def change(self, batches):
        self.earlier.put(self.head.weight.clone())
        if self.earlier.qsize() > 2:
            self.head.weight.lerp_(self.earlier.get(), 0.5)


@by_evaluator
class FractionsAndDates(Evaluated):
    def setup(self):
        self.share, self.day = fractions.Fraction(1), datetime.date(2020, 1, 1)

    def change(self, batches):
        self.share, self.day = self.share * fractions.Fraction(9, 10), self.day + datetime.timedelta(1)
        self.temperature = float(self.share) + self.day.day / 10


@idiom("sampler")
class WeightForEachRow:
    def __init__(self):
        self.weights = np.linspace(1, 2, 116)

    def __call__(self, targets, rng):
        return rng.choice(len(targets), len(targets), p=self.weights / self.weights.sum())
