"""torch's optimizers and schedulers under torch's names, and the sharing out of parameters among optimizers."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import nn
from torch.optim import Optimizer, lr_scheduler

from mlgym.core.errors import InputError, suggest
from mlgym.core.registry import register

# How the arithmetic is carried out is MLgym's choice, and a config cannot hold functions.
_HIDDEN = {"foreach", "fused", "capturable", "differentiable", "last_epoch", "scale_fn", "scale_mode"}
_PLAIN_TYPES = {"lr": float, "weight_decay": float, "betas": tuple[float, float], "milestones": list[int]}


@cache
def eager(optimizer: type[Optimizer]) -> type[Optimizer]:
    """The optimizer without its `torch.compile` guards, whose first use imports for over a second."""
    guarded = ("add_param_group", "state_dict", "load_state_dict", "zero_grad")
    methods = {name: inspect.unwrap(getattr(optimizer, name)) for name in guarded}
    # These ask CUDA whether it is capturing, even for weights on the CPU, which claims memory on the first GPU.
    checks = ("_accelerator_graph_capture_health_check", "_cuda_graph_capture_health_check")
    methods |= dict.fromkeys(checks, lambda _: None)
    return type(optimizer.__name__, (optimizer,), methods | {"step": torch.no_grad()(inspect.unwrap(optimizer.step))})


def _describe_as(function: Callable[..., Any], original: type, injected: list[str], hidden: set[str]) -> Any:
    """Give a function the settings of a torch class, after those that it declares itself."""
    declared = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
    taken = _HIDDEN | hidden | {*injected, *(p.name for p in declared)}
    theirs = [
        p.replace(annotation=_PLAIN_TYPES.get(p.name, p.annotation))
        for p in inspect.signature(
            original, eval_str=True, locals={"Iterable": list, "Callable": Callable}
        ).parameters.values()
        if p.name not in taken
    ]
    function.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in declared + theirs])  # type: ignore[attr-defined]
    function.__doc__ = function.__doc__ or f"torch's {original.__name__}."
    return function


def _register_optimizer(optimizer: Any) -> None:
    fusable = optimizer in (torch.optim.Adam, torch.optim.AdamW)

    def build(params: list[nn.Parameter], **settings: Any) -> Optimizer:
        # The fused kernel silently misreads a tensor that is not contiguous.
        if fusable and all(isinstance(p, torch.Tensor) and p.is_contiguous() and p.is_floating_point() for p in params):
            settings["fused"] = True
        return eager(optimizer)(params, **settings)

    register("optimizer", optimizer.__name__.lower())(_describe_as(build, optimizer, ["params"], set()))


def _register_scheduler(scheduler: Any, build: Any = None, hidden: str = "", **traits: Any) -> None:
    def plain(optimizer: Optimizer, **settings: Any) -> Any:
        return scheduler(optimizer, **settings)

    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=LR)(?=[A-Z])", "_", scheduler.__name__).lower()
    register("scheduler", name, **traits)(_describe_as(build or plain, scheduler, ["optimizer"], set(hidden.split())))


def _cosine(optimizer: Optimizer, total_steps: int, T_max: PositiveInt | None = None, **settings: Any) -> Any:
    """torch's CosineAnnealingLR, by default over the whole of training."""
    return lr_scheduler.CosineAnnealingLR(optimizer, T_max or total_steps, **settings)


def _one_cycle(optimizer: Optimizer, total_steps: int, max_lr: float | None = None, **settings: Any) -> Any:
    """torch's OneCycleLR over the whole of training, by default up to the optimizer's own `lr`."""
    peaks = max_lr or [group["lr"] for group in optimizer.param_groups]
    return lr_scheduler.OneCycleLR(optimizer, peaks, total_steps, **settings)


def _plateau(optimizer: Optimizer, higher_is_better: bool, **settings: Any) -> Any:
    """torch's ReduceLROnPlateau. It follows `monitor`, by default the metric in `select`."""
    return lr_scheduler.ReduceLROnPlateau(optimizer, "max" if higher_is_better else "min", **settings)


for _name in "Adadelta Adafactor Adagrad Adam AdamW Adamax ASGD Muon NAdam RAdam RMSprop Rprop SGD SparseAdam".split():  # noqa: SIM905
    _register_optimizer(getattr(torch.optim, _name))
for _name in "ConstantLR CosineAnnealingWarmRestarts ExponentialLR LinearLR MultiStepLR PolynomialLR StepLR".split():  # noqa: SIM905
    _register_scheduler(getattr(lr_scheduler, _name))
_register_scheduler(lr_scheduler.CyclicLR, every="step")
_register_scheduler(lr_scheduler.CosineAnnealingLR, _cosine, length_setting="T_max")
_register_scheduler(lr_scheduler.OneCycleLR, _one_cycle, "epochs steps_per_epoch", every="step")
_register_scheduler(lr_scheduler.ReduceLROnPlateau, _plateau, "mode")


@register("scheduler", "warmup", every="step", length_setting="length")
def warmup(
    optimizer: Optimizer,
    total_steps: int,
    steps: NonNegativeInt,
    then: Literal["constant", "linear", "cosine"] = "linear",
    length: PositiveInt | None = None,
    floor: NonNegativeFloat = 0.0,
) -> lr_scheduler.LambdaLR:
    """Rises from zero over `steps`, then falls to `floor` times the rate at step `length`, by default the last."""

    def factor(step: int) -> float:
        if step < steps:
            return step / steps
        done = min(1.0, (step - steps) / max(1, (length or total_steps) - steps))
        left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[then]
        return floor + (1 - floor) * left

    return lr_scheduler.LambdaLR(optimizer, factor)


def matches(name: str, pattern: str) -> bool:
    """A pattern stands for a tensor's name, or for a submodule's."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def unmatched(names: Collection[str], patterns: Iterable[str]) -> dict[str, str]:
    """The patterns that match none of the names, each with a suggestion."""
    owners = {name.rsplit(".", depth)[0] for name in names for depth in range(name.count(".") + 1)}
    return {pattern: suggest(pattern, owners) for pattern in patterns if not any(matches(n, pattern) for n in names)}


def share_out(parameters: dict[str, nn.Parameter], patterns: list[list[str] | None]) -> list[list[nn.Parameter]]:
    """Each optimizer's parameters, which may be none. One optimizer may take the rest."""
    if patterns.count(None) > 1:
        raise InputError("Only one optimizer may go without `parameters`, and take those that are left.")
    owners: dict[str, int] = {}
    for index, pattern in [(index, pattern) for index, given in enumerate(patterns) for pattern in given or []]:
        matching = [name for name in parameters if matches(name, pattern)]
        if twice := [name for name in matching if owners.setdefault(name, index) != index]:
            raise InputError(f"Two optimizers claim the parameter '{twice[0]}'.")
    left = [name for name in parameters if name not in owners]
    if None in patterns:
        owners |= dict.fromkeys(left, patterns.index(None))
    elif untrained := [name for name in left if parameters[name].requires_grad]:
        for pattern, hint in unmatched(parameters, [pattern for given in patterns for pattern in given or []]).items():
            raise InputError(f"No parameter matches '{pattern}'. {hint}")
        raise InputError(
            f"No optimizer takes {', '.join(untrained[:5])}. Add one without `parameters` to take the rest."
        )
    return [
        [value for name, value in parameters.items() if owners.get(name) == index] for index in range(len(patterns))
    ]
