"""Teachers, averages, pruning and other changes to a model's weights and layers."""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.optim import swa_utils

from support.research.base import FEATURES, WIDTH, Net, each_epoch, idiom

# Teachers and averages


@idiom()
class MeanTeacher(Net):
    def setup(self):
        self.teacher = copy.deepcopy(self.body).requires_grad_(False)
        self.steps = 0

    def after_step(self):
        self.steps += 1
        decay = min(1 - 1 / (self.steps + 1), 0.95)
        for slow, fast in zip(self.teacher.parameters(), self.body.parameters(), strict=True):
            slow.data = decay * slow.data + (1 - decay) * fast.data

    def forward(self, x):
        return {"logits": self.head(self.features(x)), "penalty": (self.body(x) - self.teacher(x)).square().mean(1)}


@each_epoch()
class WeightAveraging(Net):
    def setup(self):
        self.average = swa_utils.AveragedModel(self.body).requires_grad_(False)
        self.averaging = False

    def end_epoch(self, epoch):
        if epoch >= 2:
            self.average.update_parameters(self.body)
            self.averaging = True

    def features(self, x):
        return (self.average if self.averaging and not self.training else self.body)(x).tanh()


@each_epoch()
class BornAgain(Net):
    def setup(self):
        self.teacher = None

    def end_epoch(self, epoch):
        if epoch in (2, 4):
            self.teacher = copy.deepcopy(self.body).requires_grad_(False)

    def forward(self, x):
        penalty = x.new_zeros(len(x)) if self.teacher is None else (self.body(x) - self.teacher(x)).square().sum(1)
        return {"logits": self.head(self.features(x)), "penalty": penalty}


@idiom()
class ShadowWeights(Net):
    """Swaps the averaged weights in whenever it is put in evaluation mode."""

    def setup(self):
        self.shadow, self.backup = {}, {}

    def after_step(self):
        for name, weight in self.named_parameters():
            self.shadow[name] = 0.8 * self.shadow.get(name, weight.detach()) + 0.2 * weight.detach()

    def train(self, mode=True):
        for name, weight in self.named_parameters():
            if mode and name in self.backup:
                weight.data.copy_(self.backup.pop(name))
            elif not mode and name in self.shadow and name not in self.backup:
                self.backup[name] = weight.detach().clone()
                weight.data.copy_(self.shadow[name])
        return super().train(mode)


@each_epoch()
class ElasticConsolidation(Net):
    def setup(self):
        self.anchors = {}

    def end_epoch(self, epoch):
        if epoch == 2:
            self.anchors = {name: weight.detach().clone() for name, weight in self.named_parameters()}

    def forward(self, x):
        weights = dict(self.named_parameters())
        penalty = sum((weights[name] - anchor).square().sum() for name, anchor in self.anchors.items())
        return {"logits": self.head(self.features(x)), "penalty": x.new_zeros(len(x)) + penalty}


# Pruning, growing and surgery


@each_epoch()
class LotteryTicket(Net):
    def setup(self):
        self.initial = copy.deepcopy(self.body.state_dict())
        self.register_buffer("mask", torch.ones(WIDTH, FEATURES))

    def end_epoch(self, epoch):
        if epoch == 2:
            self.mask = (self.body.weight.abs() > self.body.weight.abs().median()).to(self.mask)
            self.body.load_state_dict(self.initial)

    def features(self, x):
        return F.linear(x, self.body.weight * self.mask, self.body.bias).tanh()


@each_epoch()
class TorchPrune(Net):
    def end_epoch(self, epoch):
        if epoch in (2, 4):
            prune.l1_unstructured(self.body, "weight", 0.3)


@each_epoch()
class PruneForAWhile(Net):
    def end_epoch(self, epoch):
        if epoch == 2:
            prune.l1_unstructured(self.body, "weight", 0.5)
        if epoch == 4:
            prune.remove(self.body, "weight")


@each_epoch()
class GrowingDepth(Net):
    def setup(self):
        self.blocks = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))
        self.depth = 0

    def end_epoch(self, epoch):
        self.depth = epoch // 2

    def features(self, x):
        hidden = self.body(x).tanh()
        for block in self.blocks[: self.depth]:
            hidden = hidden + block(hidden).tanh()
        return hidden


@each_epoch()
class AppendedLayer(Net):
    def setup(self):
        self.extra = nn.Sequential()

    def end_epoch(self, epoch):
        if epoch == 2:
            self.extra.append(nn.LayerNorm(WIDTH, elementwise_affine=False))

    def features(self, x):
        return self.extra(self.body(x).tanh())


@each_epoch()
class LoraMerge(Net):
    def setup(self):
        self.down, self.up = nn.Parameter(torch.randn(2, FEATURES) / 3), nn.Parameter(torch.zeros(WIDTH, 2))
        self.body.requires_grad_(False)

    def end_epoch(self, epoch):
        if epoch % 2 == 0:
            self.body.weight += self.up @ self.down
            nn.init.zeros_(self.up)

    def features(self, x):
        return (self.body(x) + x @ self.down.T @ self.up.T).tanh()


@idiom()
class LoraMergedInEval(Net):
    def setup(self):
        self.down, self.up = nn.Parameter(torch.randn(2, FEATURES) / 3), nn.Parameter(torch.zeros(WIDTH, 2))
        self.body.weight.requires_grad = False
        self.merged = False

    def train(self, mode=True):
        if self.merged == mode:
            self.body.weight.data += (-1 if mode else 1) * (self.up @ self.down).detach()
            self.merged = not mode
        return super().train(mode)

    def features(self, x):
        return (self.body(x) if self.merged else self.body(x) + x @ self.down.T @ self.up.T).tanh()


@each_epoch()
class LateTying(Net):
    def setup(self):
        self.first, self.second = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def end_epoch(self, epoch):
        if epoch == 2:
            self.second.weight = self.first.weight

    def features(self, x):
        return self.second(self.first(self.body(x).tanh()).tanh())


@each_epoch()
class LateUntying(LateTying):
    def setup(self):
        super().setup()
        self.second.weight = self.first.weight

    def end_epoch(self, epoch):
        if epoch == 2:
            self.second.weight = nn.Parameter(self.first.weight.clone())


class UnitRows(nn.Module):
    def forward(self, weight):
        return F.normalize(weight, dim=1)


@each_epoch()
class LateParametrization(Net):
    def end_epoch(self, epoch):
        if epoch == 2:
            parametrize.register_parametrization(self.body, "weight", UnitRows())


@each_epoch(draws=True)
class ResetHead(Net):
    def end_epoch(self, epoch):
        if epoch in (2, 4):
            self.head.reset_parameters()


@each_epoch(draws=True)
class ShrinkAndPerturb(Net):
    def end_epoch(self, epoch):
        for weight in self.parameters():
            weight.mul_(0.9).add_(torch.randn_like(weight), alpha=0.01)


@each_epoch()
class AlternatingFreeze(Net):
    def end_epoch(self, epoch):
        self.body.requires_grad_(epoch % 2 == 0)
        self.head.requires_grad_(epoch % 2 == 1)


@each_epoch()
class FreezeWhenLarge(Net):
    """Each member freezes at an epoch of its own."""

    def end_epoch(self, epoch):
        if self.body.weight.norm() > 1.9:
            self.body.requires_grad_(False)


@each_epoch()
class FrozenBatchNorm(Net):
    def setup(self):
        self.norm, self.frozen = nn.BatchNorm1d(WIDTH), False

    def end_epoch(self, epoch):
        self.frozen = epoch >= 2

    def train(self, mode=True):
        super().train(mode)
        if self.frozen:
            self.norm.eval()
        return self

    def features(self, x):
        return self.norm(self.body(x)).tanh()


@each_epoch()
class BatchNormMomentumDecay(Net):
    def setup(self):
        self.norm = nn.BatchNorm1d(WIDTH)

    def end_epoch(self, epoch):
        self.norm.momentum = 0.5**epoch
        if epoch == 3:
            self.norm.reset_running_stats()

    def features(self, x):
        return self.norm(self.body(x)).tanh()
