"""The arithmetic of a step. The loop sees only this interface; a lone job is plain PyTorch behind it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.gpu import is_gpu
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import copied, snapshot
from mlgym.backends.torch.quick_kernels import QuickKernels
from mlgym.backends.torch.randomness import seed_globally
from mlgym.backends.torch.replay.executor import StepExecutor
from mlgym.backends.torch.state.shared import SharedState
from mlgym.backends.torch.step_inputs import Inputs
from mlgym.backends.torch.steps import Step
from mlgym.backends.torch.update_rules import direct_step
from mlgym.components.loss_terms import Terms
from mlgym.core.batch import Predictions
from mlgym.core.errors import InputError

OPTIMIZER_SEED, SCHEDULER_SEED = 1, 2  # added to a step's key


@dataclass
class Setup:
    """What all engines of a work item go by."""

    shared: SharedState
    has_users_parts: bool  # code of the user's runs outside the network, and may do anything to a member
    users_code_in_step: bool  # some of it runs at each step
    overrides_train: bool  # a module does more in `train` than set its mode
    why_no_replay: str | None
    why_no_kernels: str | None  # why torch's own kernels are used throughout
    audit_is_due: bool = False  # at the end of this epoch


class Engine(Protocol):
    members: list[Member]
    training: StepExecutor
    scoring: StepExecutor
    stale: bool  # whether it has to be derived from its members again

    def set_training(self, training: bool) -> None: ...

    def step(self, step: Step, inputs: Inputs) -> Terms:
        """Train on one batch, and give each member's mean of the loss and of its named terms."""

    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        """Predictions and losses, as members by rows."""

    def audit(self, turn: int) -> None:
        """Compare the fast paths of a training step with plain PyTorch. `turn` chooses the member."""

    def keep_best(self, improved: list[bool]) -> None: ...

    def write_back(self) -> None:
        """Bring the members' Python objects up to date."""

    def write_back_modes(self) -> None:
        """And which of their modules are in training mode."""

    def before_users_code(self) -> None: ...

    def after_users_code(self) -> None: ...

    def refresh(self) -> None:
        """Schedulers have changed the optimizers' numbers."""

    def release(self, leaving: set[Member]) -> None:
        """It is no longer needed. The members that are `leaving` go into no other stack."""


def executors(members: list[Member], setup: Setup, seeds: bool) -> tuple[StepExecutor, StepExecutor]:
    """For training and for scoring."""
    first = members[0]
    weights = len(members) * sum(tensor.nbytes for tensor in first.network.parameters())
    roots = {"network": first.network, "parameters": [g["params"] for o in first.optimizers for g in o.param_groups]}
    make = partial(StepExecutor, roots, is_gpu(first.source.device), weights, setup.why_no_replay, seeds)
    return make(), make()


def leave_stack(member: Member, tensors: list[Tensor]) -> None:
    """Let a member own its tensors again, so that its optimizers can step on them and the stack's buffers be freed."""
    for tensor in tensors:
        tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
        if tensor.is_leaf:
            tensor.grad = None
    for optimizer in member.optimizers:
        for moments in optimizer.state.values():
            moments.update(copied(moments))


def lay_out_for_torch(member: Member) -> None:
    """Puts a member that has left a stack as torch's kernels for a GPU want it. This waits for the device."""
    for optimizer in member.optimizers:
        for moments in optimizer.state.values():
            if "step" in moments and not optimizer.defaults.get("fused"):  # torch counts those on the host
                moments["step"] = torch.as_tensor(moments["step"]).cpu()
    for module in member.network.modules():
        if isinstance(module, torch.nn.RNNBase):
            module.flatten_parameters()


def _trainers_terms(returned: Any, device: torch.device) -> Terms:
    terms = returned if isinstance(returned, Mapping) else {"loss": returned}
    if terms.get("loss") is None:
        raise InputError("A trainer returns the batch's loss, or a dict with that under 'loss'.")
    return {name: torch.as_tensor(value, device=device).detach().mean() for name, value in terms.items()}


class LoneEngine:
    stale = False

    def __init__(self, member: Member, setup: Setup) -> None:
        self.members, self.member, self.network, self.setup = [member], member, member.network, setup
        self.training, self.scoring = executors([member], setup, seeds=True)
        self.draws: Any = KeyedDraws if setup.why_no_kernels else QuickKernels
        self.parameters: list[Tensor] = []
        # For as long as one recording is replayed and no other code runs: its outputs, and the optimizers' steps.
        self._replayed: Sequence[Any] | None = None
        self._steps: list[Callable[[], Any]] = []
        if member.parts["trainer"] or member.config["accumulate"] > 1:
            self.training.obstacle = "it has its own trainer" if member.parts["trainer"] else "it accumulates gradients"

    def set_training(self, training: bool) -> None:
        self.network.train(training)
        self.refresh()

    def refresh(self) -> None:
        self._replayed, self._steps = None, []

    def step(self, step: Step, inputs: Inputs) -> Terms:
        if self.training.ran_python or self.setup.users_code_in_step or not (step.fresh and step.update):
            self.refresh()
        member, network = self.member, self.network
        if self.setup.users_code_in_step:
            self.training.disturb()
        if trainer := member.parts["trainer"]:
            seed_globally(int(inputs.seeds[0]))
            self._keep_fused_kernels_safe()
            with self.draws(inputs.keys[0]):
                loss = trainer(network.model, network.row_losses, network.batch(inputs.x, inputs.y), member.optimizers)
            terms = _trainers_terms(loss, inputs.keys.device)
            self.training.disturb()
        else:
            terms = self._backward(step, inputs)
            if step.update:
                self._update(inputs)
        if step.update:
            self.after_step(inputs)
        return terms

    def after_step(self, inputs: Inputs) -> None:
        def part(batch: Inputs) -> tuple[()]:
            return self.network.after_step(batch.x, batch.y, self.draws(batch.keys[0]))

        if self.network.step_hook_arguments:
            self.training.run("after_step", part, inputs)

    def _backward(self, step: Step, inputs: Inputs) -> Terms:
        if step.fresh and self.setup.users_code_in_step and self.member.overrides_zero_grad():
            step = step._replace(fresh=not self.member.zero_gradients())
        if not (step.fresh and step.update):  # the sum of several gradients is in no place that a recording could know
            seed_globally(int(inputs.seeds[0]))
            self.training.disturb()
            names, *values = self._gradients(step, inputs)
            return dict(zip(names, values, strict=False))
        outputs = self.training.run("backward", partial(self._gradients, step), inputs)
        names, *values = outputs
        if outputs is not self._replayed:
            self.refresh()
        if not self.training.ran_python and self._replayed is None:
            self._replayed = outputs
            for parameter, grad in zip(self.parameters, values[len(names) :], strict=True):
                parameter.grad = grad
            if self.setup.users_code_in_step:
                self.before_users_code()
        return dict(zip(names, values, strict=False))

    def _gradients(self, step: Step, inputs: Inputs) -> Sequence[Any]:
        """The names of the loss's terms, their means, and then each parameter's gradient."""
        self.clear_gradients(step)
        terms = self.network.terms(inputs.x, inputs.y, self.draws(inputs.keys[0]))
        loss, *others = (values.mean() for values in terms.values())
        if self.member.optimizers:
            (loss if step.share == 1 else loss * step.share).backward()
        elif loss.requires_grad:
            raise InputError("The model has no parameters to train. Keep its layers in an nn.ModuleList, not a list.")
        return tuple(terms), loss.detach(), *others, *(parameter.grad for parameter in self.parameters)

    def clear_gradients(self, step: Step) -> None:
        """The user's code may have added parameters. Those of no optimizer count only when gradients are clipped."""
        self.parameters = self.member.optimized()
        if self.member.config["clip_norm"]:
            self.parameters = list(dict.fromkeys([*self.network.parameters(), *self.parameters]))
        for parameter in self.parameters if step.fresh else ():
            parameter.grad = None

    def _update(self, inputs: Inputs) -> None:
        if limit := self.member.config["clip_norm"]:
            torch.nn.utils.clip_grad_norm_(self.parameters, limit)
        if self.setup.users_code_in_step:
            seed_globally(int(inputs.seeds[0]) + OPTIMIZER_SEED)
            self.training.disturb()
        if not self._steps:
            self._keep_fused_kernels_safe()
            plain = self.setup.why_no_kernels or len(self.member.optimizers) > 1  # one may change what the next reads
            self._steps = [o.step if plain else direct_step(o) or o.step for o in self.member.optimizers]
        for take_step in self._steps:
            take_step()

    def _keep_fused_kernels_safe(self) -> None:
        """They silently misread a weight that is not contiguous, as one may be after `.data` was assigned."""
        for optimizer in self.member.optimizers:
            for group in optimizer.param_groups:
                if group.get("fused") and (
                    self.setup.why_no_kernels or not all(map(Tensor.is_contiguous, group["params"]))
                ):
                    group["fused"] = None

    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        @torch.no_grad()  # also in an audit, since some kernels round otherwise with gradients
        def part(batch: Inputs) -> Sequence[Any]:
            predictions, losses = self.network(batch.x, batch.y, self.draws(batch.keys[0]))
            return tuple(predictions), losses[None], *(value[None] for value in predictions.values())

        if self.setup.users_code_in_step:
            self.scoring.disturb()
        names, losses, *values = self.scoring.run("predict", part, inputs)
        return dict(zip(names, values, strict=True)), losses

    def audit(self, turn: int) -> None:
        if self.training.replays:
            grads = [(parameter, copied(parameter.grad)) for parameter in self.parameters]
            self.training.audit()
            for parameter, grad in grads:
                parameter.grad = grad

    def keep_best(self, improved: list[bool]) -> None:
        if improved[0]:
            self.member.best = copied(snapshot(self.network))

    def before_users_code(self) -> None:
        """It may keep a gradient, which the next replay would overwrite."""
        for parameter in self.parameters if not self.training.ran_python else ():
            parameter.grad = copied(parameter.grad)
        self.refresh()

    def after_users_code(self) -> None:
        self.training.disturb()

    def _nothing_to_do(self, *_: Any) -> None:
        """It works on the member's own objects."""

    write_back = write_back_modes = release = _nothing_to_do
