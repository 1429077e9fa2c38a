"""Models that anneal, remember, draw random numbers, or fit something before or after training."""

import collections
import enum
import functools
import math
import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from support.research.base import CLASSES, FEATURES, WIDTH, Net, each_epoch, idiom

# Annealing and phases


class Phase(enum.Enum):
    WARM_UP = 1
    MAIN = 2


@each_epoch()
class EnumPhase(Net):
    def setup(self):
        self.phase = Phase.WARM_UP

    def end_epoch(self, epoch):
        if epoch == 2:
            self.phase = Phase.MAIN

    def features(self, x):
        return self.body(x).tanh() if self.phase is Phase.WARM_UP else self.body(x).relu()


@each_epoch()
class SwappedFunction(Net):
    def setup(self):
        self.activation = torch.tanh

    def end_epoch(self, epoch):
        if epoch == 2:
            self.activation = F.gelu

    def features(self, x):
        return self.activation(self.body(x))


@each_epoch()
class SwappedPartial(SwappedFunction):
    def end_epoch(self, epoch):
        self.activation = functools.partial(F.leaky_relu, negative_slope=1 / (1 + epoch))


@each_epoch()
class NumpyTemperature(Net):
    def setup(self):
        self.temperature = 2.0

    def end_epoch(self, epoch):
        self.temperature = np.maximum(2 * np.exp(-0.3 * epoch), 0.5)

    def forward(self, x):
        return super().forward(x) / self.temperature


@each_epoch()
class FeatureCurriculum(Net):
    def setup(self):
        self.hidden_features = {3, 4, 5}

    def end_epoch(self, epoch):
        self.hidden_features.discard(epoch + 1)

    def features(self, x):
        columns = [x[:, i] * (i not in self.hidden_features) for i in range(FEATURES)]
        return super().features(torch.stack(columns, 1))


@each_epoch()
class HookForAWhile(Net):
    def end_epoch(self, epoch):
        if epoch == 2:
            self.handle = self.body.register_forward_hook(lambda module, inputs, output: output * 0.5)
        if epoch == 4:
            self.handle.remove()


@idiom()
class DetachForThreeSteps(Net):
    def setup(self):
        self.steps = 0

    def after_step(self):
        self.steps += 1

    def features(self, x):
        hidden = super().features(x)
        return hidden.detach() if 19 <= self.steps < 22 else hidden


@idiom()
class LazyRegularizer(Net):
    def setup(self):
        self.register_buffer("steps", torch.zeros(()))

    def after_step(self):
        self.steps += 1

    def forward(self, x):
        penalty = sum(weight.square().sum() for weight in self.parameters() if weight.requires_grad)
        return {"logits": super().forward(x), "penalty": x.new_zeros(len(x)) + 0.1 * penalty * (self.steps % 13 == 12)}


@idiom()
class GradientScalingWindow(LazyRegularizer):
    def forward(self, x):
        hidden = self.features(x)
        scale = 1 - 2.0 * ((self.steps > 18) & (self.steps < 22))
        if hidden.requires_grad:
            hidden.register_hook(lambda gradient: gradient * scale)
        return self.head(hidden)


@idiom()
class CosineGate(DetachForThreeSteps):
    def features(self, x):
        return self.body(x).tanh() * (1.5 + math.cos(self.steps / 10))


# Memory and caches


@idiom()
class MemoryQueue(Net):
    def setup(self):
        self.register_buffer("queue", torch.zeros(12, WIDTH))
        self.register_buffer("pointer", torch.zeros(1, dtype=torch.long))

    def features(self, x):
        hidden = super().features(x)
        centred = hidden - self.queue.mean(0)
        if self.training:
            start = int(self.pointer)
            self.queue[start : start + 4] = hidden[:4].detach()
            self.pointer[0] = (start + 4) % 12
        return centred


@idiom()
class RunningCentre(Net):
    def setup(self):
        self.register_buffer("centre", torch.zeros(WIDTH), persistent=False)

    def features(self, x):
        hidden = super().features(x)
        if self.training:
            self.centre.data = 0.9 * self.centre.data + 0.1 * hidden.detach().mean(0)
        return hidden - self.centre


@idiom()
class CachedInEval(Net):
    def setup(self):
        self.cached = None

    def train(self, mode=True):
        self.cached = None
        return super().train(mode)

    def features(self, x):
        if self.training:
            return F.linear(x, F.normalize(self.body.weight), self.body.bias)
        if self.cached is None:
            self.cached = F.normalize(self.body.weight).detach()
        return F.linear(x, self.cached, self.body.bias)


@idiom()
class CachedByBatchSize(Net):
    def setup(self):
        self.ramps = {}

    def features(self, x):
        key = (len(x), x.dtype)
        if key not in self.ramps:
            self.ramps[key] = torch.linspace(0.5, 1, WIDTH, dtype=x.dtype).expand(len(x), -1)
        return super().features(x) * self.ramps[key]


@idiom()
class DataDependentInit(Net):
    def setup(self):
        self.shift = nn.Parameter(torch.zeros(WIDTH))
        self.initialized = False

    def features(self, x):
        hidden = self.body(x)
        if self.training and not self.initialized:
            self.shift.data.copy_(-hidden.detach().mean(0))
            self.initialized = True
        return (hidden + self.shift).tanh()


@idiom()
class ActivationsFromHook(Net):
    def setup(self):
        self.activations = {}
        self.body.register_forward_hook(self.keep)

    def keep(self, module, inputs, output):
        self.activations["body"] = output

    def forward(self, x):
        return {"logits": super().forward(x), "penalty": 0.1 * self.activations["body"].abs().mean(1)}


@idiom()
class ActivationsFromClosure(ActivationsFromHook):
    def setup(self):
        self.activations = {}
        self.body.register_forward_hook(lambda module, inputs, output: self.activations.update(body=output))


@idiom()
class MaxNormInForward(Net):
    def features(self, x):
        self.body.weight.data = torch.renorm(self.body.weight.data, 2, 0, 0.7)
        return super().features(x)


@idiom()
class ClampAfterStep(Net):
    def after_step(self):
        for weight in self.parameters():
            weight.data.clamp_(-0.4, 0.4)


@idiom()
class GradientImportance(Net):
    """Reads the gradients after the update, as synaptic intelligence and movement pruning do."""

    def setup(self):
        self.register_buffer("importance", torch.zeros(WIDTH))

    def after_step(self):
        if self.body.bias.grad is not None:
            self.importance += self.body.bias.grad.abs()

    def features(self, x):
        return super().features(x) * (1 + self.importance)


@idiom()
class BackwardHook(Net):
    def setup(self):
        self.head.register_full_backward_hook(lambda module, inputs, outputs: (inputs[0].clamp(-0.005, 0.005),))


@idiom()
class StraightThrough(Net):
    def features(self, x):
        weight = self.body.weight
        return F.linear(x, weight + ((weight * 8).round() / 8 - weight).detach(), self.body.bias).tanh()


@idiom()
class Checkpointed(Net):
    def features(self, x):
        return checkpoint(super().features, x, use_reentrant=False)


@idiom()
class GradModeBranch(Net):
    def features(self, x):
        return super().features(x) * (0.8 if torch.is_grad_enabled() else 1.0)


@idiom()
class EmbeddingMaxNorm(Net):
    def setup(self):
        self.table = nn.Embedding(4, WIDTH, max_norm=1.0)

    def features(self, x):
        return super().features(x) + self.table((x[:, 0] > 0).long() + 2 * (x[:, 3] > 0).long())


# Random draws


@each_epoch(draws=True)
class StochasticDepth(Net):
    def setup(self):
        self.block, self.rate = nn.Linear(WIDTH, WIDTH), 0.0

    def end_epoch(self, epoch):
        self.rate = 0.3 if epoch >= 2 else 0.0

    def features(self, x):
        hidden = super().features(x)
        if self.rate == 0 or not self.training:
            return hidden + self.block(hidden)
        return hidden + self.block(hidden) * hidden.new_empty(len(x), 1).bernoulli_(1 - self.rate) / (1 - self.rate)


@each_epoch(draws=True)
class GumbelAnnealing(NumpyTemperature):
    def features(self, x):
        return F.gumbel_softmax(self.body(x), self.temperature) if self.training else self.body(x).softmax(1)


@each_epoch(draws=True)
class EarlyDropout(Net):
    def setup(self):
        self.dropout = nn.Dropout(0.3)

    def end_epoch(self, epoch):
        self.dropout.p = 0.0 if epoch in (2, 3) else 0.3

    def features(self, x):
        return self.dropout(super().features(x))


@idiom(draws=True)
class RareLayerDrop(Net):
    def features(self, x):
        return self.body(x) if self.training and random.random() < 0.07 else super().features(x)


@idiom(draws=True)
class MonteCarloDropout(Net):
    def features(self, x):
        return F.dropout(super().features(x), 0.2, training=True)


@idiom()
class PrivateNumpyGenerator(Net):
    def setup(self):
        self.rng = np.random.RandomState(3)

    def features(self, x):
        return super().features(x * self.rng.uniform(0.8, 1.2) if self.training else x)


# Fitted at the end


@idiom()
class TemperatureScaling(Net):
    def finalize(self, train, val):
        logits = torch.cat([self(batch.x) for batch in val]).detach()
        self.temperature = nn.Parameter(logits.std())

    def forward(self, x):
        return super().forward(x) / getattr(self, "temperature", 1.0)


@idiom()
class PrunedAtTheEnd(Net):
    def finalize(self, train, val):
        keep = self.head.weight.norm(dim=0).topk(5).indices
        self.body.weight = nn.Parameter(self.body.weight[keep])
        self.body.bias = nn.Parameter(self.body.bias[keep])
        self.head.weight = nn.Parameter(self.head.weight[:, keep])


@idiom()
class ClassPriorFromPrepare(Net):
    def prepare(self, train):
        counts = collections.Counter(int(label) for batch in train for label in batch.y)
        self.register_buffer("prior", torch.tensor([counts[label] for label in range(CLASSES)]).double().log())

    def forward(self, x):
        return super().forward(x) + self.prior


# Complex numbers


@idiom()
class RotaryFeatures(Net):
    def setup(self):
        self.register_buffer("turns", torch.polar(torch.ones(WIDTH // 2), torch.arange(WIDTH // 2) + 0.5))

    def features(self, x):
        pairs = torch.complex(*self.body(x).chunk(2, -1))
        return torch.view_as_real(pairs * self.turns).flatten(1).tanh()


@idiom()
class FourierFilter(Net):
    def setup(self):
        self.filter = nn.Parameter(torch.randn(WIDTH // 2 + 1, dtype=torch.complex64))

    def features(self, x):
        return torch.fft.irfft(torch.fft.rfft(self.body(x)) * self.filter).tanh()
