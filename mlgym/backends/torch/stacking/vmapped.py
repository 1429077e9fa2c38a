"""Runs the template's modules once, under `vmap`, on the tensors of several members."""

import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import vmap

from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.randomness import random_state
from mlgym.backends.torch.stacking.arrangement import Arrangement
from mlgym.backends.torch.stacking.calls import StackedCalls
from mlgym.backends.torch.stacking.padding import Padding
from mlgym.backends.torch.step_inputs import Inputs
from mlgym.components.loss_terms import Terms
from mlgym.core.batch import Predictions
from mlgym.core.errors import Unstackable

# The result is right all the same, and the advice in it is for torch's developers.
warnings.filterwarnings("ignore", "There is a performance drop because we have not yet implemented the batching rule")

Function = Callable[[Any, Tensor, KeyedDraws], Any]


class VmappedNetwork:
    def __init__(
        self,
        arrangement: Arrangement,
        stacked: dict[int, Tensor],
        rows: Sequence[int],
        common: dict[int, Tensor] | None = None,
    ) -> None:
        """`stacked` has the tensors of the members in `rows`. `common` replaces some that are not stacked."""
        self.arrangement, self.template, self.network = (
            arrangement,
            arrangement.template,
            arrangement.template.member.network,
        )
        self.stacked, self.common = stacked, common or {}
        self.trainable = [
            i for i in stacked if self.template.tensors[i].requires_grad and self.template.tensors[i].is_leaf
        ]
        self.floats = {position: [values[row] for row in rows] for position, values in arrangement.floats.items()}
        device = self.template.member.source.device
        self._float_tensors = {p: torch.tensor(v, dtype=torch.float64, device=device) for p, v in self.floats.items()}
        self._seeds = [arrangement.layouts[row].member.job.seed for row in rows]
        self._views: dict[tuple[int, int], dict[int, Tensor]] = {}

    def views(self, members: slice) -> dict[int, Tensor]:
        if (members.start, members.stop) not in self._views:
            self._views[members.start, members.stop] = {
                index: tensor[members].detach().requires_grad_(index in self.trainable)
                for index, tensor in self.stacked.items()
            }
        return self._views[members.start, members.stop]

    def gradients(self, members: slice, inputs: Inputs, share: float) -> tuple[Terms, dict[int, Tensor | None]]:
        """Each member's mean of each term, and the gradients of `share` times the loss. An unused weight has none."""
        terms, assigned = self._call(self.network.terms, members, inputs)
        means = {name: values.mean(1) for name, values in terms.items()}
        losses, views = means["loss"], self.views(members)
        weights = [views[index] for index in self.trainable]
        found = torch.autograd.grad(losses.sum() * share, weights, allow_unused=True)
        gradients: dict[int, Any] = dict(zip(self.trainable, found, strict=True))
        hooked = {i: g for i, g in gradients.items() if g is not None and self.template.tensors[i]._backward_hooks}
        if hooked:
            with torch.no_grad():
                gradients |= self._call(
                    self._run_hooks, members, Inputs(hooked, losses, inputs.keys, inputs.seeds, False)
                )[0]
        self._write(members, assigned)
        return means | {"loss": losses.detach()}, gradients

    def _run_hooks(self, gradients: dict[int, Tensor], _: Tensor, calls: KeyedDraws) -> dict[int, Tensor]:
        if not self.arrangement.is_exact:
            raise Unstackable("a parameter has a hook, and the jobs differ in a size or a number")
        with calls:
            for index in gradients:
                for hook in self.template.tensors[index]._backward_hooks.values():  # type: ignore[union-attr]
                    replaced = hook(gradients[index])
                    gradients[index] = gradients[index] if replaced is None else replaced
        return gradients

    @torch.no_grad()
    def after_step(self, members: slice, inputs: Inputs) -> tuple[()]:
        self._write(members, self._call(self.network.after_step, members, inputs)[1])
        return ()

    @torch.no_grad()
    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        outputs, assigned = self._call(self.network, members, inputs)
        self._write(members, assigned)
        return outputs

    @torch.no_grad()
    def _write(self, members: slice, assigned: dict[int, Tensor]) -> None:
        """A tensor that was assigned anew may be a view of another that was, so all are copied first."""
        for index, values in {index: values.clone() for index, values in assigned.items()}.items():
            self.stacked[index][members].copy_(values)

    def _call(self, function: Function, members: slice, inputs: Inputs) -> tuple[Any, dict[int, Tensor]]:
        def one_member(held: dict[int, Tensor], floats: dict[int, Tensor], x: Any, y: Tensor, key: Tensor) -> Any:
            calls = self._calls(held, floats, members, key)
            with self.template.holding(held | self.common, floats | self.arrangement.integers) as assigned:
                result = function(x, y, calls)
            calls.finish(assigned)
            outputs = list(result[0].values()) if function is self.network else []
            if calls.padding and calls.padding.axes(outputs):
                raise Unstackable("it returns a tensor whose size differs between jobs")
            return result, assigned

        axis, before = None if inputs.one_batch else 0, random_state()
        floats = {position: values[members] for position, values in self._float_tensors.items()}
        one_seed = len(set(self._seeds[members])) == 1  # then the members' draws are the same, and are made once
        all_members = vmap(one_member, in_dims=(0, 0, axis, axis, None if one_seed else 0), randomness="error")
        outputs = all_members(
            self.views(members), floats, inputs.x, inputs.y, inputs.keys[0] if one_seed else inputs.keys
        )
        if any(values._version for values in floats.values()):
            raise Unstackable("it changes a number that differs between jobs as it trains")
        if before != random_state():  # the members would share them
            raise Unstackable("it draws random numbers that are not keyed to its seed")
        return outputs

    def _calls(self, held: dict[int, Tensor], floats: dict[int, Tensor], members: slice, key: Tensor) -> StackedCalls:
        originals = {}
        for index, tensor in held.items():  # it passes for the template's own: a parameter, with its attributes
            original = originals[id(tensor)] = self.template.tensors[index]
            tensor.__dict__ = vars(original)
            tensor.__class__ = nn.Parameter if isinstance(original, nn.Parameter) else Tensor
        values = {id(tensor): self.floats[position][members] for position, tensor in floats.items()}
        padded = [(held[index], axes) for index, axes in self.arrangement.padded_axes.items()]
        return StackedCalls(key, held, originals, values, Padding(padded) if padded else None)


def as_unstackable(error: Exception) -> Exception:
    """Whatever fails in a stack is left for the jobs to try alone. Only a lack of memory calls for smaller stacks."""
    if isinstance(error, Unstackable | MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return error
    if "randomness error mode" in str(error):
        return Unstackable("it has random draws that cannot be stacked")
    if "data-dependent control flow" in str(error) or ".item()" in str(error):
        return Unstackable("it reads a tensor's values into Python")
    first_sentence = re.split(r"\. |\n| \(see ", str(error))[0]
    return Unstackable(f"it fails in a stack ({type(error).__name__}: {first_sentence[:150]})")
