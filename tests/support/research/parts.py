"""Losses, optimizers, schedulers, evaluators, samplers and collators."""

import copy
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import swa_utils

from support.research.base import EpochCallback, Net, cross_entropy, idiom

# Losses


@idiom("loss")
class UncertaintyWeighting(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_variance = nn.Parameter(torch.zeros(2))

    def forward(self, predictions, batch):
        terms = torch.stack([cross_entropy(predictions, batch), predictions["logits"].square().mean(1)], 1)
        return (terms * (-self.log_variance).exp() + self.log_variance).sum(1)


@idiom("loss")
class DeferredReweighting(nn.Module):
    def __init__(self):
        super().__init__()
        self.criterion, self.steps = nn.CrossEntropyLoss(reduction="none"), 0

    def after_step(self):
        self.steps += 1
        if self.steps == 19:
            self.criterion.weight = torch.tensor([1.0, 0.5, 3.0], dtype=torch.float64)
            self.criterion.label_smoothing = 0.1

    def forward(self, predictions, batch):
        return self.criterion(predictions["logits"], batch.y)


@idiom("loss")
class RunningLossScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = 1.0

    def forward(self, predictions, batch):
        losses = cross_entropy(predictions, batch)
        if self.training:
            self.scale = 0.9 * self.scale + 0.1 * losses.mean().detach()
        return losses / self.scale


@idiom("loss")
class PenaltyThroughReference(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.weights = list(model.parameters())

    def forward(self, predictions, batch):
        return cross_entropy(predictions, batch) + 0.01 * sum(weight.abs().sum() for weight in self.weights)


@idiom("loss")
class ProximalToStart(nn.Module):
    def prepare(self, model, train):
        self.pairs = [(weight, weight.detach().clone()) for weight in model.parameters()]

    def forward(self, predictions, batch):
        return cross_entropy(predictions, batch) + 0.1 * sum((now - start).square().sum() for now, start in self.pairs)


@idiom("loss")
class ModelAsSubmodule(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, predictions, batch):
        return cross_entropy(predictions, batch) + (self.model(batch.x * 1.1) - predictions["logits"]).square().sum(1)


# Optimizers and schedulers


@idiom("optimizer")
class Lookahead(torch.optim.Adam):
    def __init__(self, params, lr: float):
        super().__init__(params, lr)
        self.steps, self.slow = 0, None

    @torch.no_grad()
    def step(self):
        weights = self.param_groups[0]["params"]
        if self.slow is None:
            self.slow = [weight.clone() for weight in weights]
        super().step()
        self.steps += 1
        if self.steps % 5 == 0:
            for slow, weight in zip(self.slow, weights, strict=True):
                weight.copy_(slow.lerp_(weight, 0.5))


@idiom("optimizer")
class CentralizedGradients(torch.optim.SGD):
    def __init__(self, params, lr: float):
        super().__init__(params, lr, momentum=0.9)

    def step(self):
        for weight in self.param_groups[0]["params"]:
            if weight.dim() > 1:
                weight.grad -= weight.grad.mean(1, keepdim=True)
        super().step()


@idiom("optimizer")
def no_decay_on_biases(params, lr: float):
    params = list(params)
    groups = [
        {"params": [weight for weight in params if weight.dim() > 1], "weight_decay": 0.3},
        {"params": [weight for weight in params if weight.dim() == 1], "weight_decay": 0.0, "lr": 2 * lr},
    ]
    return torch.optim.AdamW(groups, lr)


@idiom("optimizer")
def adam_with_step_hook(params, lr: float):
    def clamp(optimizer, args, kwargs):
        for weight in optimizer.param_groups[0]["params"]:
            weight.data.clamp_(-0.45, 0.45)

    optimizer = torch.optim.Adam(params, lr)
    optimizer.register_step_post_hook(clamp)
    return optimizer


@idiom("optimizer", draws=True)
class LangevinDynamics(torch.optim.SGD):
    def __init__(self, params, lr: float):
        super().__init__(params, lr)

    def step(self):
        super().step()
        for weight in self.param_groups[0]["params"]:
            weight.data.add_(torch.randn_like(weight), alpha=0.01)


@idiom("scheduler")
class LateBetas(torch.optim.lr_scheduler.LRScheduler):
    def __init__(self, optimizer):
        super().__init__(optimizer)

    def get_lr(self):
        if self.last_epoch == 2:
            self.optimizer.param_groups[0].update(betas=(0.5, 0.9), eps=1e-3)
        return self.base_lrs


@idiom("scheduler")
class ScaledMoments(LateBetas):
    def get_lr(self):
        for state in self.optimizer.state.values():
            state["exp_avg"].zero_()
            state["exp_avg_sq"] = state["exp_avg_sq"] * 0.5
        return self.base_lrs


@idiom("scheduler")
class HeadGetsItsOwnGroup(LateBetas):
    def step(self):
        self.last_epoch += 1
        if self.last_epoch == 2:
            weights = self.optimizer.param_groups[0]["params"]
            self.optimizer.add_param_group({"params": [weights.pop(), weights.pop()], "lr": 0.1})


@idiom("scheduler")
def warm_up_then_cosine(optimizer):
    schedules = torch.optim.lr_scheduler
    phases = [schedules.LinearLR(optimizer, 0.1, total_iters=2), schedules.CosineAnnealingLR(optimizer, 4)]
    return schedules.SequentialLR(optimizer, phases, [2])


@idiom("scheduler")
def lambda_decay(optimizer):
    return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.7**epoch)


@idiom("scheduler")
def swa_rate(optimizer):
    return swa_utils.SWALR(optimizer, 0.05, anneal_epochs=3)


# Evaluators, samplers and collators


@idiom("evaluator")
class RollBackWhenWorse:
    def __init__(self):
        self.best, self.weights = math.inf, None

    def __call__(self, model, batches):
        score = sum(float(F.cross_entropy(model(batch.x), batch.y)) for batch in batches)
        if score < self.best - 0.05:
            self.best, self.weights = score, copy.deepcopy(model.state_dict())
        else:
            model.load_state_dict(self.weights)
        return {}


@idiom("evaluator")
def decay_in_evaluator(model, batches):
    model.head.weight.data.mul_(0.8)
    return {}


@idiom("sampler")
class GrowingSubset:
    def __init__(self):
        self.epoch = 0

    def __call__(self, targets, rng):
        self.epoch += 1
        return rng.permutation(min(len(targets), 52 + 16 * self.epoch))


@idiom("sampler")
class HardClassesFirst:
    def __init__(self, model):
        self.model = model

    def __call__(self, targets, rng):
        return np.argsort(self.model.head.bias.detach().numpy()[np.asarray(targets)], kind="stable")


class Scaled(Net):
    def setup(self):
        self.input_scale = 0.5

    def end_epoch(self, epoch):
        self.input_scale = 0.5 + float(self.head.weight.abs().mean())


@idiom("collator", model=Scaled, scheduler=EpochCallback)
class ProgressiveInputs:
    def __init__(self, model):
        self.model = model

    def __call__(self, rows):
        inputs = torch.stack([torch.as_tensor(sample) for sample, _ in rows]).double()
        return inputs * self.model.input_scale, torch.tensor([int(target) for _, target in rows])
