"""torch's common optimizers as formulas over a whole stack, in which each member has its own numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer, lr_scheduler
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from mlgym.components.optimizers import eager

Columns = dict[str, Tensor]  # [members, 1] numbers, and [members, weights] state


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


def _velocity(weights: Tensor, grads: Tensor, c: Columns) -> Tensor:
    grads.addcmul_(weights, c["weight_decay"])
    velocity = torch.addcmul(grads, c["momentum_buffer"], c["momentum"])
    # Without momentum torch keeps no velocity, and a scheduler may turn it on later.
    torch.where(c["momentum"] != 0, velocity, c["momentum_buffer"], out=c["momentum_buffer"])
    return velocity


def _sgd(weights: Tensor, grads: Tensor, c: Columns) -> None:
    weights.addcmul_(_velocity(weights, grads, c), c["lr"], value=-1)


def _nesterov(weights: Tensor, grads: Tensor, c: Columns) -> None:
    velocity = _velocity(weights, grads, c)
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


def _fused_adam(tensors: Sequence[list[Tensor]], steps: list[Tensor], group: dict[str, Any]) -> Callable[[], None]:
    kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    numbers = dict(zip(("beta1", "beta2"), map(float, group["betas"]), strict=True))
    numbers |= {name: float(group[name]) for name in ("lr", "weight_decay", "eps")}
    return partial(kernel, *tensors, [], steps, **numbers, amsgrad=False, maximize=False)


def _fused_sgd(tensors: Sequence[list[Tensor]], steps: list[Tensor], group: dict[str, Any]) -> Callable[[], None]:
    weights, grads, velocities = tensors
    numbers = {name: float(group[name]) for name in ("lr", "weight_decay", "momentum")}
    options = {"dampening": 0.0, "nesterov": group["nesterov"], "maximize": False, "is_first_step": False}
    return partial(torch._fused_sgd_, weights, grads, velocities if group["momentum"] else [], **numbers, **options)


@dataclass(frozen=True)
class Rule:
    update: Callable[[Tensor, Tensor, Columns], None]
    slots: tuple[str, ...]
    numbers: Callable[[dict[str, Any]], dict[str, float]]
    # torch's one-pass kernel. It takes weights, gradients and slots; step counts that have been raised; and a group.
    fused: Callable[[Sequence[list[Tensor]], list[Tensor], dict[str, Any]], Callable[[], None]] | None = None


def _named(*names: str) -> Callable[[dict[str, Any]], dict[str, float]]:
    return lambda group: {name: group[name] for name in names}


ADAM = Rule(_adam, ("exp_avg", "exp_avg_sq"), _adam_numbers, _fused_adam)
_NESTEROV = Rule(_nesterov, ("momentum_buffer",), _named("weight_decay", "momentum"), _fused_sgd)
_BY_CLASS: dict[type[Optimizer], Rule] = {
    torch.optim.Adam: ADAM,
    torch.optim.AdamW: ADAM,
    torch.optim.SGD: Rule(_sgd, _NESTEROV.slots, _NESTEROV.numbers, _fused_sgd),
    torch.optim.Adadelta: Rule(_adadelta, ("square_avg", "acc_delta"), _named("weight_decay", "rho", "eps")),
    torch.optim.RMSprop: Rule(_rmsprop, ("square_avg",), _named("weight_decay", "alpha", "eps")),
}
_RULES = _BY_CLASS | {eager(kind): rule for kind, rule in _BY_CLASS.items()}  # type: ignore[arg-type]


def rules_for(optimizer: Optimizer) -> list[Rule] | None:
    """One for each group of parameters. None for an optimizer that has to take its own steps."""
    rule = _RULES.get(type(optimizer))
    hooks = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    wrapper = getattr(vars(optimizer).get("step"), "__code__", None)  # every scheduler puts one around `step`
    is_wrapped = "step" in vars(optimizer) and (wrapper is None or wrapper.co_filename != lr_scheduler.__file__)
    if rule is None or hooks or is_wrapped or _global_optimizer_pre_hooks or _global_optimizer_post_hooks:
        return None
    unusual = ["amsgrad", "maximize", "dampening", "centered"] + ["momentum"] * (rule.update is _rmsprop)
    if any(group.get(name) for group in optimizer.param_groups for name in unusual):
        return None
    return [_NESTEROV if group.get("nesterov") else rule for group in optimizer.param_groups]


def direct_step(optimizer: Optimizer) -> Callable[[], Any] | None:
    """A lone job's `optimizer.step`, without the Python that takes longer than a small model's update.

    It holds while the gradients and the optimizer stay the same objects. None for an unusual optimizer or state.
    """
    if rules_for(optimizer) != [ADAM] or not (group := optimizer.param_groups[0]).get("fused"):
        return None
    weights = [weight for weight in group["params"] if weight.grad is not None]
    grads, states = [weight.grad for weight in weights], [optimizer.state.get(weight) for weight in weights]
    if not states or not all(states) or any(grad.is_sparse or not grad.is_contiguous() for grad in grads):
        return None
    first, second, steps = ([state[name] for state in states] for name in (*ADAM.slots, "step"))  # type: ignore[index]
    update = _fused_adam([[weight.detach() for weight in weights], grads, first, second], steps, group)

    def step() -> None:
        torch._foreach_add_(steps, 1)
        update()

    return step
