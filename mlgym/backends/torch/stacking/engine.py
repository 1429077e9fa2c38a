"""Trains members together: the first one's modules under `vmap`, on the weights of all."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.func import vmap

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import plain_attributes, same, snapshot, tensors
from mlgym.backends.torch.replay.executor import Replays
from mlgym.backends.torch.stacking.flat_optimizers import FlatOptimizer, split
from mlgym.backends.torch.steps import Inputs, Step
from mlgym.core.batch import Predictions
from mlgym.core.errors import Unstackable

# The result is right all the same, and the advice in it is for torch's developers.
warnings.filterwarnings("ignore", "There is a performance drop because we have not yet implemented the batching rule")


def check_alike(members: list[Member]) -> None:
    """`vmap` would silently use the first member's plain attributes for all."""
    if any(p._backward_hooks or p._post_accumulate_grad_hooks for p in members[0].network.parameters()):
        raise Unstackable("a parameter has a hook on its gradient")
    first = plain_attributes(members[0].network)
    for member in members[1:]:
        other = plain_attributes(member.network)
        for name in first.keys() | other.keys():
            if not same(first.get(name), other.get(name)):
                name = name.removeprefix("predictor.")
                raise Unstackable(f"the attribute {name} differs between jobs, and is no parameter or buffer")


class StackEngine:
    """The members' modules stay whole and current: their tensors become views of the stack's."""

    def __init__(self, members: list[Member]) -> None:
        check_alike(members)
        self.members, self.network = members, members[0].network
        self.optimizers = [FlatOptimizer(list(own)) for own in zip(*(m.optimizers for m in members), strict=True)]
        names = {tensor: name for name, tensor in [*self.network.named_parameters(), *self.network.named_buffers()]}
        tables: list[Any] = [own for module in self.network.modules() for own in (module._parameters, module._buffers)]
        self._places = [(table, key, names[t], t) for table in tables for key, t in table.items() if t is not None]
        self.trained = [names[parameter] for optimizer in self.optimizers for parameter in optimizer.parameters[0]]
        weights = [view for optimizer in self.optimizers for view in split(optimizer.weights, optimizer.shapes)]
        self.grads = [view for optimizer in self.optimizers for view in split(optimizer.grads, optimizer.shapes)]
        self.tensors = dict(zip(self.trained, weights, strict=True)) | self._stack_the_rest()
        # With one fold, the preprocessing is the same for all, and a shared batch goes through it only once.
        one_fit = len({id(member.job.fitted) for member in members}) == 1
        fitted = (members[0].job.fitted.state or {}).get("weights", ())
        self.common = {
            name: self.tensors[name][0]
            for name, _ in self.network.named_buffers()
            if one_fit and name.removeprefix("predictor.preprocess.") in fitted
        }
        limits = [member.job_config["clip_norm"] or math.inf for member in members]
        self.limits = weights[0].new_tensor(limits) if min(limits) < math.inf else None
        self.best = self._stack_best(names)
        self._views: dict[tuple[int, int], tuple[dict[str, Tensor], list[Tensor]]] = {}
        capturable = weights[0].is_cuda and all(optimizer.rule for optimizer in self.optimizers)
        self.replays = Replays(members, capturable)

    def _stack_the_rest(self) -> dict[str, Tensor]:
        """Buffers, and parameters that are frozen."""
        by_member = [dict(m.network.named_parameters()) | dict(m.network.named_buffers()) for m in self.members]
        stacked = {}
        for name in [name for name in by_member[0] if name not in self.trained]:
            stacked[name] = torch.stack([own[name].detach() for own in by_member])
            for own, row in zip(by_member, stacked[name], strict=True):
                own[name].data = row
        return stacked

    def _stack_best(self, names: dict[Tensor, str]) -> list[tuple[Tensor, Tensor]]:
        """Pairs of current and best tensors, for all members at once."""
        bests = [member.best or snapshot(member.network) for member in self.members]
        pairs, rows = [], {}
        for name, value in tensors(self.network).items():
            if not isinstance(value, Tensor) or value not in names:
                raise Unstackable(f"the state {name.removeprefix('predictor.')} is no parameter or buffer")
            best = torch.stack([own["weights"][name].detach() for own in bests])
            pairs.append((self.tensors[names[value]], best))
            rows[name] = best.unbind()
        for index, (member, own) in enumerate(zip(self.members, bests, strict=True)):
            member.best = {"weights": {name: row[index] for name, row in rows.items()}, "attributes": own["attributes"]}
        return pairs

    def set_training(self, training: bool) -> None:
        self.network.train(training)
        if training:
            self.replays.begin_epoch()

    def _views_of(self, members: slice) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Some members' tensors, and the places for their gradients."""
        if (members.start, members.stop) not in self._views:
            views = {
                name: tensor[members].detach().requires_grad_(name in self.trained)
                for name, tensor in self.tensors.items()
                if name not in self.common
            }
            self._views[members.start, members.stop] = views, [grad[members] for grad in self.grads]
        return self._views[members.start, members.stop]

    @contextmanager
    def holding(self, held: dict[str, Tensor]) -> Iterator[None]:
        """As `functional_call` does, which however leaves its tensors behind in a module that is used twice."""
        for table, key, name, _ in self._places:
            table[key] = held[name]
        try:
            yield
            if assigned := [name for table, key, name, _ in self._places if table[key] is not held[name]]:
                raise Unstackable(f"it assigns {assigned[0].removeprefix('predictor.')} anew, rather than in place")
        finally:
            for table, key, _, own in self._places:
                table[key] = own

    def _for_all(self, function: Callable[[Tensor, Tensor, Tensor], Any], members: slice, inputs: Inputs) -> Any:
        def one_member(own: dict[str, Tensor], x: Tensor, y: Tensor, key: Tensor) -> Any:
            with self.holding(own | self.common):
                return function(x, y, key)

        axis = None if inputs.shared else 0
        all_members = vmap(one_member, in_dims=(0, axis, axis, 0), randomness="error")
        return all_members(self._views_of(members)[0], inputs.x, inputs.y, inputs.keys)

    def backward(self, step: Step, inputs: Inputs) -> list[Tensor]:
        """Each member's mean loss, and then the weights that it does not depend on."""
        views, places = self._views_of(step.members)
        weights = [views[name] for name in self.trained]
        losses = self._for_all(lambda *batch: self.network(*batch)[1], step.members, inputs).mean(1)
        grads = torch.autograd.grad(losses.sum() * step.share, weights, allow_unused=True)
        for place, grad in zip(places, grads, strict=True):
            if grad is None:
                place.zero_()
            else:
                (place.copy_ if step.fresh else place.add_)(grad)
        return [losses.detach(), *(weight for weight, grad in zip(weights, grads, strict=True) if grad is None)]

    def step(self, step: Step, inputs: Inputs) -> Tensor:
        return self.replays.step(self._step, step, inputs)

    def _step(self, step: Step, inputs: Inputs) -> Tensor:
        losses, *unused = self.replays.part("backward", partial(self.backward, step), inputs)
        if step.update:
            self.update(step.members, unused)
            self.after_step(step.members, inputs)
        return losses

    @torch.no_grad()
    def update(self, members: slice, unused: list[Tensor]) -> None:
        self._clip(members)
        before = [weight.clone() for weight in unused]  # torch does not decay a weight without a gradient
        for optimizer in self.optimizers:
            optimizer.step(members)
        for weight, value in zip(unused, before, strict=True):
            weight.copy_(value)

    def after_step(self, members: slice, inputs: Inputs) -> None:
        if self.network.after_step_arguments is not None:
            hook = partial(self._for_all, self.network.after_step, members)
            self.replays.part("after_step", hook, inputs)

    def _clip(self, members: slice) -> None:
        if self.limits is not None:
            grads, limits = [optimizer.grads[members] for optimizer in self.optimizers], self.limits[members]
            norms = torch.stack([grad.norm(dim=1) for grad in grads]).norm(dim=0)
            factors = torch.where(limits.isinf(), 1.0, (limits / (norms + 1e-6)).clamp(max=1.0))
            for grad in grads:
                grad.mul_(factors[:, None])

    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        return self._for_all(self.network, members, inputs)

    def keep_best(self, improved: list[bool]) -> None:
        rows = torch.tensor(improved).nonzero().flatten().to(self.grads[0].device)
        for current, best in self.best:
            best[rows] = current[rows]

    def refresh(self) -> None:
        for optimizer in self.optimizers:
            optimizer.refresh()
