"""The arithmetic of a step. The loop sees only this interface; a lone job is plain PyTorch behind it."""

from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import copied, snapshot
from mlgym.backends.torch.randomness import KeyedDraws, seed_globally
from mlgym.backends.torch.replay.executor import Replays
from mlgym.backends.torch.steps import Inputs, Step
from mlgym.core.batch import Predictions


class Engine(Protocol):
    members: list[Member]

    def set_training(self, training: bool) -> None: ...

    def step(self, step: Step, inputs: Inputs) -> Tensor:
        """Train on one batch, and give each member's mean loss."""

    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        """Predictions and losses, as members by rows."""

    def keep_best(self, improved: list[bool]) -> None: ...

    def refresh(self) -> None:
        """Schedulers have changed the optimizers' numbers."""


class LoneEngine:
    def __init__(self, member: Member) -> None:
        self.members, self.member, self.network = [member], member, member.network
        self.parameters = list(self.network.parameters())
        self.replays = Replays([member])

    def set_training(self, training: bool) -> None:
        self.network.train(training)
        if training:
            self.replays.begin_epoch()

    def step(self, step: Step, inputs: Inputs) -> Tensor:
        return self.replays.step(self._step, step, inputs)

    def _step(self, step: Step, inputs: Inputs) -> Tensor:
        member, network, key = self.member, self.network, inputs.keys[0]
        seed_globally(int(key))
        if trainer := member.parts["trainer"]:
            with KeyedDraws(key):
                loss = trainer(network.model, network.row_losses, network.batch(inputs.x, inputs.y), member.optimizers)
            loss = torch.as_tensor(loss, device=key.device).detach().mean()
        else:
            loss = self._backward(step, inputs)
            if step.update:
                self._update()
        if step.update:
            self.after_step(inputs)
        return loss

    def after_step(self, inputs: Inputs) -> None:
        if self.network.after_step_arguments is not None:
            self.replays.part("after_step", lambda own: self.network.after_step(own.x, own.y, own.keys[0]), inputs)

    def _backward(self, step: Step, inputs: Inputs) -> Tensor:
        if not (step.fresh and step.update):  # the sum of several gradients is in no place that a tape could know
            return self._gradients(step, inputs)[0]
        loss, *grads = self.replays.part("backward", partial(self._gradients, step), inputs)
        for parameter, grad in zip(self.parameters, grads, strict=True):
            parameter.grad = grad
        return loss

    def _gradients(self, step: Step, inputs: Inputs) -> list[Any]:
        """The mean loss, and then each parameter's gradient."""
        for parameter in self.parameters if step.fresh else ():
            parameter.grad = None
        loss = self.network(inputs.x, inputs.y, inputs.keys[0])[1].mean()
        (loss if step.share == 1 else loss * step.share).backward()
        return [loss.detach(), *(parameter.grad for parameter in self.parameters)]

    def _update(self) -> None:
        if limit := self.member.job_config["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(self.parameters, limit)
        for optimizer in self.member.optimizers:
            optimizer.step()

    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        seed_globally(int(inputs.keys[0]))
        predictions, losses = self.network(inputs.x, inputs.y, inputs.keys[0])
        return {name: value[None] for name, value in predictions.items()}, losses[None]

    def keep_best(self, improved: list[bool]) -> None:
        if improved[0]:
            self.member.best = copied(snapshot(self.network))

    def refresh(self) -> None:
        """The optimizers are the member's own."""
