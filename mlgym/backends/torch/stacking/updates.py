"""What follows a stack's backward pass: clipping, and each member's optimizer steps."""

import math

import torch
from torch import Tensor
from torch.optim import Optimizer

from mlgym.backends.torch.stacking.arrangement import Arrangement, padded
from mlgym.backends.torch.stacking.flat_optimizers import FlatOptimizer, FlatWeights
from mlgym.backends.torch.stacking.layout import Layout
from mlgym.backends.torch.update_rules import Rule, rules_for
from mlgym.core.errors import Unstackable


def rules_of(layout: Layout) -> list[list[Rule] | None]:
    return [rules_for(optimizer) for optimizer in layout.member.optimizers]


class Updates:
    def __init__(self, arrangement: Arrangement, rules: list[list[Rule] | None]) -> None:
        """`rules` are those of each optimizer's groups."""
        self.arrangement, template = arrangement, arrangement.template
        members = [layout.member for layout in arrangement.layouts]
        left = [i for i in arrangement.shapes if template.tensors[i].requires_grad and template.tensors[i].is_leaf]
        optimized = [id(parameter) for parameter in template.member.optimized()]
        if len(set(optimized)) < len(optimized):
            raise Unstackable("a parameter is updated twice in a step")
        self.flat: list[FlatOptimizer] = []
        self.stepping: list[list[Optimizer]] = [[] for _ in members]  # those of each member that take their own steps
        for position, group_rules in enumerate(rules):
            optimizers = [member.optimizers[position] for member in members]
            for stepping, optimizer in zip(self.stepping, optimizers, strict=True):
                stepping += [] if group_rules else [optimizer]
            for group, rule in enumerate(group_rules or ()):
                wanted = {template.index.get(id(p)) for p in optimizers[0].param_groups[group]["params"]}
                if indices := [index for index in left if index in wanted]:
                    self.flat.append(FlatOptimizer(arrangement, indices, optimizers, group, rule))
                    left = [index for index in left if index not in wanted]
        self.buffers: list[FlatWeights] = [*self.flat, *([FlatWeights(arrangement, left)] if left else [])]
        self.weights = {i: view for part in self.buffers for i, view in part.split(part.weights).items()}
        self.grads = {i: view for part in self.buffers for i, view in part.split(part.grads).items()}
        self.masks = {index: self._mask(index) for index in self.grads if index in arrangement.padded_axes}
        limits = [member.config["clip_norm"] or math.inf for member in members]
        self.limits = self.buffers[0].weights.new_tensor(limits) if min(limits) < math.inf and self.buffers else None
        self._rows: dict[int, list[Tensor]] = {}

    def _mask(self, index: int) -> Tensor:
        """Padded weights must stay zero, although a unit such as `sigmoid(0)` gives them a gradient."""
        shape, layouts = self.arrangement.shapes[index], self.arrangement.layouts
        return torch.stack([padded(torch.ones_like(layout.tensors[index]), shape) for layout in layouts])

    def store(self, members: slice, gradients: dict[int, Tensor | None], fresh: bool) -> None:
        for index, gradient in gradients.items():
            place, mask = self.grads[index][members], self.masks.get(index)
            if gradient is None:
                place.zero_() if fresh else None
            elif mask is None:
                place.copy_(gradient) if fresh else place.add_(gradient)
            elif fresh:
                torch.mul(gradient, mask[members], out=place)
            else:
                place.addcmul_(gradient, mask[members])

    def apply(self, members: slice, unused: frozenset[int], keep_grads: bool) -> tuple[()]:
        """All but the optimizers that take their own steps."""
        if self.limits is not None:
            grads, limits = [part.grads[members] for part in self.buffers], self.limits[members]
            norms = torch.stack([grad.norm(dim=1) for grad in grads]).norm(dim=0)
            factors = torch.where(limits.isinf(), 1.0, (limits / (norms + 1e-6)).clamp(max=1.0))
            for grad in grads:
                grad.mul_(factors[:, None])
        for optimizer in self.flat:
            optimizer.step(members, unused, keep_grads)
        return ()

    def show_gradients(self, row: int, unused: frozenset[int], copy: bool) -> None:
        """Give a member's parameters the `.grad` that they would have alone. Code that may keep one needs a `copy`."""
        if not self._rows:
            self._rows = {index: list(self.arrangement.rows(index, grads)) for index, grads in self.grads.items()}
        for index, tensor in enumerate(self.arrangement.layouts[row].tensors):
            if index in self._rows and index not in unused:
                tensor.grad = self._rows[index][row].clone() if copy else self._rows[index][row]
            elif tensor.is_leaf:
                tensor.grad = None
