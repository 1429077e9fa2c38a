"""A plain PyTorch loop over an idiom's parts. It follows the manual's rules for seeds and order, and uses no MLgym."""

from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

from support.research.base import IDIOMS, cross_entropy, splits, takes_model

BATCH_SIZE = 16


class PlainLoop:
    def __init__(self, name, seed, lr):
        self.parts, self.seed, self.splits = IDIOMS[name].parts, seed, splits()
        torch.manual_seed(seed)
        self.model = self.parts["model"]().double()
        self.loss, self.collator = self.build("loss") or cross_entropy, self.build("collator")
        self.modules = nn.ModuleList(part for part in (self.model, self.loss) if isinstance(part, nn.Module)).double()
        if hasattr(self.model, "prepare"):
            self.model.prepare([self.batch("train")])
        if hasattr(self.loss, "prepare"):
            self.loss.prepare(self.model, [self.batch("train")])
        weights = list(self.modules.parameters())
        self.optimizer = self.build("optimizer", weights, lr) or torch.optim.Adam(weights, lr)
        self.scheduler = self.build("scheduler", self.optimizer)
        self.evaluator, self.sampler = self.build("evaluator"), self.build("sampler")

    def build(self, kind, *arguments):
        part = self.parts.get(kind)
        if part is None or not (arguments or isinstance(part, type)):
            return part
        return part(*arguments, model=self.model) if takes_model(part) else part(*arguments)

    def batch(self, split, rows=slice(None)):
        x, y = (torch.tensor(values[rows]) for values in self.splits[split])
        if self.collator:
            x, y = self.collator(list(zip(x, y, strict=True)))
        return SimpleNamespace(x=x.double(), y=y)

    def losses(self, batch):
        outputs = self.model(batch.x)
        return self.loss(outputs if isinstance(outputs, dict) else {"logits": outputs}, batch)

    def step(self, rows):
        self.optimizer.zero_grad()
        losses = self.losses(self.batch("train", rows))
        losses.mean().backward()
        self.optimizer.step()
        with torch.no_grad():
            for module in self.modules:
                if hasattr(module, "after_step"):
                    module.after_step()
        return losses.sum().item()

    def epoch(self, number):
        """The losses of the training, validation and test rows."""
        targets, rng = self.splits["train"][1], np.random.default_rng([self.seed, 2, number])
        self.modules.train()
        order = self.sampler(targets, rng) if self.sampler else rng.permutation(len(targets))
        total = sum(self.step(order[start : start + BATCH_SIZE]) for start in range(0, len(order), BATCH_SIZE))
        self.modules.eval()
        with torch.no_grad():
            scores = [self.losses(self.batch(split)).mean().item() for split in ("val", "test")]
            if self.evaluator:
                self.evaluator(self.model, [self.batch("val")])
        if self.scheduler:
            self.scheduler.step()
        return total / len(order), *scores

    def train(self, epochs):
        return np.array([self.epoch(number) for number in range(1, epochs + 1)])
