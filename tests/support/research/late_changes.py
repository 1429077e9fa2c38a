"""Changes that show only after the first steps, where a fast path that was chosen at the start would miss them."""

import collections
import types

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from support.research.base import FEATURES, WIDTH, Net, each_epoch, idiom

PROGRESS = types.SimpleNamespace(epoch=0)


class Counting(Net):
    def __init__(self):
        super().__init__()
        self.steps = 0

    def after_step(self):
        self.steps += 1


# The model asks about gradients


@idiom()
class ReversalRampedByBuffer(Net):
    def setup(self):
        self.register_buffer("steps", torch.zeros(()))

    def after_step(self):
        self.steps += 1

    def features(self, x):
        hidden, scale = super().features(x), 1 - 2 * (self.steps / 30).clamp(max=1)
        if hidden.requires_grad:
            hidden.register_hook(lambda gradient: gradient * scale)
        return hidden


class ReadsGlobalEpoch(Net):
    def setup(self):
        PROGRESS.epoch = 0

    def end_epoch(self, epoch):
        PROGRESS.epoch = epoch


@each_epoch()
class ReversalRampedByGlobal(ReadsGlobalEpoch):
    def features(self, x):
        hidden, scale = super().features(x), 1 - 0.5 * PROGRESS.epoch
        if hidden.requires_grad:
            hidden.register_hook(lambda gradient: gradient * scale)
        return hidden


@idiom()
class Unfreeze(Counting):
    def setup(self):
        self.body.requires_grad_(False)

    def after_step(self):
        super().after_step()
        if self.steps == 12:
            self.body.requires_grad_(True)


# A member changes between steps


@each_epoch()
class DetachEarly(ReadsGlobalEpoch):
    def features(self, x):
        return super().features(x).detach() if PROGRESS.epoch < 2 else super().features(x)


@each_epoch(draws=True)
class LateNumpyDraws(ReadsGlobalEpoch):
    def features(self, x):
        return super().features(x * np.random.uniform(0.5, 1.5) if self.training and PROGRESS.epoch >= 2 else x)


def tell_model(model, batches):
    model.evaluated(batches)
    return {}


class Evaluated(Net):
    def __init__(self):
        super().__init__()
        self.epoch, self.temperature = 0, 1.0

    def evaluated(self, batches):
        self.epoch += 1
        self.change(batches)

    def forward(self, x):
        return super().forward(x) / self.temperature


by_evaluator = idiom(evaluator=tell_model)


@by_evaluator
class TemperatureByEpoch(Evaluated):
    def change(self, batches):
        self.temperature = 1 / (1 + self.epoch)


@by_evaluator
class AdaptiveTemperature(Evaluated):
    def change(self, batches):
        self.temperature = float(torch.cat([self.head(self.features(batch.x)) for batch in batches]).std())


@by_evaluator
class EvaluatorFreezes(Evaluated):
    def change(self, batches):
        self.body.requires_grad_(self.epoch < 2)


@by_evaluator
class EvaluatorAssignsBuffer(Evaluated):
    def setup(self):
        self.register_buffer("gain", torch.ones(()))

    def change(self, batches):
        self.gain = self.gain * 0.7

    def features(self, x):
        return super().features(x) * self.gain


@by_evaluator
class EvaluatorPrunes(Evaluated):
    def change(self, batches):
        weight = self.body.weight
        if self.epoch >= 2:
            weight.data = weight.data * (weight.abs() > weight.abs().median())


class AtSecondEpoch(torch.optim.lr_scheduler.LRScheduler):
    def __init__(self, optimizer):
        super().__init__(optimizer)

    def get_lr(self):
        if self.last_epoch == 2:
            self.change(self.optimizer.param_groups[0]["params"])
        return self.base_lrs


@idiom("scheduler")
class SchedulerFreezes(AtSecondEpoch):
    def change(self, weights):
        weights[0].requires_grad_(False)


@idiom("scheduler")
class SchedulerAssignsData(AtSecondEpoch):
    def change(self, weights):
        for weight in weights:
            weight.data = weight.data / 2


@idiom("scheduler")
class SchedulerClearsMoments(AtSecondEpoch):
    def change(self, weights):
        self.optimizer.state.clear()


# A replayed step goes stale


@by_evaluator
class SwappedActivation(Evaluated):
    def setup(self):
        self.soft, self.hard = nn.Tanh(), nn.ReLU()
        self.activation = self.soft

    def change(self, batches):
        self.activation = self.hard

    def features(self, x):
        return self.activation(self.body(x))


@by_evaluator
class MaskOnWeight(Evaluated):
    def setup(self):
        self.body.weight.mask = torch.ones(WIDTH, FEATURES)

    def change(self, batches):
        if self.epoch == 2:
            self.body.weight.mask = (self.body.weight > 0).float()

    def features(self, x):
        return F.linear(x, self.body.weight * self.body.weight.mask, self.body.bias).tanh()


@by_evaluator
class LateGradientHook(Evaluated):
    def change(self, batches):
        if self.epoch == 2:
            keep = self.body.weight > 0
            self.body.weight.register_hook(lambda gradient: gradient * keep)


class Settings(dict):
    pass


@each_epoch()
class AttributeOfDict(Net):
    def setup(self):
        self.settings = Settings()
        self.settings.gain = 1.0

    def end_epoch(self, epoch):
        self.settings.gain *= 0.8

    def features(self, x):
        return super().features(x) * self.settings.gain


@each_epoch()
class AttributeOfTensor(AttributeOfDict):
    def setup(self):
        self.settings = torch.zeros(1)
        self.settings.gain = 1.0


@idiom(draws=True)
class ReadsInitialSeed(Net):
    def features(self, x):
        return super().features(x) * (1 + torch.initial_seed() % 5 / 10 if self.training else 1)


# State outside tensors


class WarmUp:
    def __init__(self):
        self.steps = 0


class WarmUpWithStateDict(WarmUp):
    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


@idiom()
class HelperObject(Net):
    def setup(self):
        self.warm_up = WarmUp()

    def after_step(self):
        self.warm_up.steps += 1

    def forward(self, x):
        return super().forward(x) * (1 + max(0, self.warm_up.steps - 10) / 40)


@idiom()
class HelperWithStateDict(HelperObject):
    def setup(self):
        self.warm_up = WarmUpWithStateDict()


@idiom()
class DequeOfMeans(Net):
    def setup(self):
        self.means = collections.deque(maxlen=5)

    def features(self, x):
        hidden = super().features(x)
        if self.training:
            self.means.append(hidden.detach().mean(0))
        return hidden - torch.stack(list(self.means)).mean(0) if self.means else hidden


@idiom()
class PrivateTorchGenerator(Net):
    def setup(self):
        self.generator = torch.Generator().manual_seed(1)

    def features(self, x):
        return super().features(x + 0.3 * torch.randn(x.shape, generator=self.generator) if self.training else x)


@idiom()
class NewActivation(Counting):
    def setup(self):
        self.activation = nn.Tanh()

    def after_step(self):
        super().after_step()
        if self.steps == 12:
            self.activation = nn.ReLU()

    def features(self, x):
        return self.activation(self.body(x))
