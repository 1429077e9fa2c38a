"""Optimizer steps for a whole stack, on one buffer with a row for each member.

Each member keeps a real torch optimizer. It holds the member's numbers, which its scheduler changes, and its state, as
views of the stack's buffers. So a member can leave a stack, or train on alone, at any time.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from mlgym.components.optimizers import eager
from mlgym.core.errors import Unstackable

Columns = dict[str, Tensor]  # [members, 1] numbers, and [members, weights] state

FUSED_ON = ("cpu",)  # a CUDA graph would freeze the fused kernel's numbers, and there would be a launch for each set


def _adam(weights: Tensor, grads: Tensor, c: Columns) -> None:
    weights.mul_(1 - c["lr"] * c["decoupled_decay"])
    grads.addcmul_(weights, c["weight_decay"])
    c["exp_avg"].lerp_(grads, c["1-beta1"])
    c["exp_avg_sq"].lerp_(grads.square_(), c["1-beta2"])
    first, second = (-torch.expm1(c["step"] * torch.log1p(-c[name])) for name in ("1-beta1", "1-beta2"))
    step_size = c["lr"] / first
    scale = torch.addcmul(c["eps"], torch.sqrt(c["exp_avg_sq"], out=grads), second.rsqrt(), out=grads)
    weights.addcmul_(torch.div(c["exp_avg"], scale, out=scale), step_size, value=-1)


def _adam_numbers(group: dict[str, Any]) -> dict[str, float]:
    decay, decoupled = group["weight_decay"], group["decoupled_weight_decay"]
    return {
        "1-beta1": 1 - group["betas"][0],
        "1-beta2": 1 - group["betas"][1],
        "eps": group["eps"],
        "weight_decay": 0.0 if decoupled else decay,
        "decoupled_decay": decay if decoupled else 0.0,
    }


def _sgd(weights: Tensor, grads: Tensor, c: Columns) -> None:
    grads.addcmul_(weights, c["weight_decay"])
    velocity = torch.addcmul(grads, c["momentum_buffer"], c["momentum"], out=c["momentum_buffer"])
    weights.addcmul_(velocity, c["lr"], value=-1)


def _nesterov(weights: Tensor, grads: Tensor, c: Columns) -> None:
    grads.addcmul_(weights, c["weight_decay"])
    velocity = torch.addcmul(grads, c["momentum_buffer"], c["momentum"], out=c["momentum_buffer"])
    weights.addcmul_(grads.addcmul_(velocity, c["momentum"]), c["lr"], value=-1)


def _adadelta(weights: Tensor, grads: Tensor, c: Columns) -> None:
    grads.addcmul_(weights, c["weight_decay"])
    c["square_avg"].lerp_(grads.square(), 1 - c["rho"])
    delta = (c["acc_delta"] + c["eps"]).div_(c["square_avg"] + c["eps"]).sqrt_().mul_(grads)
    weights.addcmul_(delta, c["lr"], value=-1)
    c["acc_delta"].lerp_(delta.square_(), 1 - c["rho"])


def _rmsprop(weights: Tensor, grads: Tensor, c: Columns) -> None:
    grads.addcmul_(weights, c["weight_decay"])
    c["square_avg"].lerp_(grads.square(), 1 - c["alpha"])
    weights.addcmul_(grads.div_(c["square_avg"].sqrt().add_(c["eps"])), c["lr"], value=-1)


@dataclass(frozen=True)
class Rule:
    update: Callable[[Tensor, Tensor, Columns], None]
    slots: tuple[str, ...]
    numbers: Callable[[dict[str, Any]], dict[str, float]]


def _named(*names: str) -> Callable[[dict[str, Any]], dict[str, float]]:
    return lambda group: {name: group[name] for name in names}


_ADAM = Rule(_adam, ("exp_avg", "exp_avg_sq"), _adam_numbers)
_NESTEROV = Rule(_nesterov, ("momentum_buffer",), _named("weight_decay", "momentum"))
_RULES = {
    eager(torch.optim.Adam): _ADAM,
    eager(torch.optim.AdamW): _ADAM,
    eager(torch.optim.SGD): Rule(_sgd, _NESTEROV.slots, _NESTEROV.numbers),
    eager(torch.optim.Adadelta): Rule(_adadelta, ("square_avg", "acc_delta"), _named("weight_decay", "rho", "eps")),
    eager(torch.optim.RMSprop): Rule(_rmsprop, ("square_avg",), _named("weight_decay", "alpha", "eps")),
}


def rule_for(optimizer: Optimizer) -> Rule | None:
    group, *others = optimizer.param_groups
    unusual = any(group.get(name) for name in ("amsgrad", "maximize", "dampening", "centered"))
    if others or unusual or (isinstance(optimizer, torch.optim.RMSprop) and group["momentum"]):
        return None
    rule = _RULES.get(type(optimizer))
    return _NESTEROV if rule and group.get("nesterov") else rule


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def split(flat: Tensor, shapes: list[torch.Size]) -> list[Tensor]:
    """Each parameter of all members, as a view of the flat buffer."""
    parts = flat.split([shape.numel() for shape in shapes], dim=1)
    return [part.view(len(flat), *shape) for part, shape in zip(parts, shapes, strict=True)]


class FlatOptimizer:
    """The optimizers in one position of the members' lists, with the weights that they train."""

    def __init__(self, optimizers: list[Optimizer]) -> None:
        self.optimizers = optimizers
        self.parameters = [parameters_of(optimizer) for optimizer in optimizers]
        self.shapes = [parameter.shape for parameter in self.parameters[0]]
        self.weights = self._gather(lambda _, parameter: parameter.detach())
        self.grads = torch.zeros_like(self.weights)
        self._hand_back(self.weights, lambda _, parameter, view: setattr(parameter, "data", view))
        rules = {rule_for(optimizer) for optimizer in optimizers}
        self.rule = rules.pop() if len(rules) == 1 else None
        self.columns: Columns = {}
        self._numbers: dict[str, list[list[float]]] = {}
        if self.rule:
            self._adopt_state(self.rule)
            self.refresh()
        else:
            self._own_grads = list(zip(*(views.unbind() for views in split(self.grads, self.shapes)), strict=True))

    def _gather(self, tensor_of: Callable[[Optimizer, Tensor], Tensor]) -> Tensor:
        pairs = zip(self.optimizers, self.parameters, strict=True)
        parts = [tensor_of(optimizer, parameter).flatten() for optimizer, own in pairs for parameter in own]
        return torch.cat(parts).view(len(self.optimizers), -1)

    def _hand_back(self, flat: Tensor, assign: Callable[[Optimizer, Tensor, Tensor], None]) -> None:
        for index, views in enumerate(split(flat, self.shapes)):
            for optimizer, own, view in zip(self.optimizers, self.parameters, views, strict=True):
                assign(optimizer, own[index], view)

    def _adopt_state(self, rule: Rule) -> None:
        for slot in rule.slots:

            def stored(optimizer: Optimizer, parameter: Tensor, slot: str = slot) -> Tensor:
                value = optimizer.state[parameter].get(slot)
                return torch.zeros_like(parameter) if value is None else value

            flat = self.columns[slot] = self._gather(stored)
            self._hand_back(flat, lambda optimizer, p, view, slot=slot: optimizer.state[p].update({slot: view}))  # type: ignore[misc]
        counts = [
            max(float(state.get("step", 0)) for state in optimizer.state.values()) for optimizer in self.optimizers
        ]
        steps = torch.tensor(counts, dtype=torch.float32, device=self.weights.device)
        self.columns["step"] = steps[:, None]
        for optimizer, step in zip(self.optimizers, steps, strict=True):
            vars(optimizer)["_opt_called"] = True  # else a scheduler warns that it steps before its optimizer
            for state in optimizer.state.values():
                state["step"] = step

    def refresh(self) -> None:
        """Take over the numbers that schedulers have changed, in place, where a CUDA graph will read them."""
        if self.rule is None:
            return
        self._fused: dict[tuple[int, int], list[Any]] = {}
        groups = [optimizer.param_groups[0] for optimizer in self.optimizers]
        numbers = [{"lr": group["lr"], **self.rule.numbers(group)} for group in groups]
        for name in numbers[0]:
            values = [[own[name]] for own in numbers]
            if values != self._numbers.get(name):
                self._numbers[name], column = values, self.weights.new_tensor(values)
                self.columns.setdefault(name, column).copy_(column)

    def step(self, members: slice) -> None:
        if self.rule is None:
            for row in range(members.start, members.stop):
                self._step_alone(row)
            return
        self.columns["step"][members] += 1
        if self.rule is _ADAM and self.weights.device.type in FUSED_ON:
            for kernel, tensors, numbers in self._fused_calls(members):
                kernel(*tensors, **numbers, amsgrad=False, maximize=False)
        else:
            columns = {name: column[members] for name, column in self.columns.items()}
            self.rule.update(self.weights[members], self.grads[members], columns)

    def _step_alone(self, row: int) -> None:
        parameters = self.parameters[row]
        for parameter, grad in zip(parameters, self._own_grads[row], strict=True):
            parameter.grad = grad
        addresses = [parameter.data_ptr() for parameter in parameters]
        self.optimizers[row].step()
        if addresses != [parameter.data_ptr() for parameter in parameters]:
            raise Unstackable("its optimizer replaces the weights, rather than changing them in place")

    def _fused_calls(self, members: slice) -> list[Any]:
        """torch's one-pass kernel takes one set of numbers, so there is a call for each set, on whole rows."""
        calls = self._fused.get((members.start, members.stop))
        if calls is None:
            rows = defaultdict(list)
            for row in range(members.start, members.stop):
                g = self.optimizers[row].param_groups[0]
                rows[g["decoupled_weight_decay"], g["lr"], *g["betas"], g["weight_decay"], g["eps"]].append(row)
            calls = self._fused[members.start, members.stop] = []
            buffers = [self.weights, self.grads, self.columns["exp_avg"], self.columns["exp_avg_sq"]]
            for (decoupled, *numbers), own in rows.items():
                tensors = [[buffer[row] for row in own] for buffer in buffers]
                tensors += [[], [self.columns["step"][row, 0] for row in own]]
                named = dict(zip(("lr", "beta1", "beta2", "weight_decay", "eps"), numbers, strict=True))
                calls.append((torch._fused_adamw_ if decoupled else torch._fused_adam_, tensors, named))
        return calls
