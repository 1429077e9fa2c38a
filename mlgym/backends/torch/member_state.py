"""All that a member needs to go on from where it is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer

from mlgym.backends.torch.member import Member, Progress
from mlgym.backends.torch.module_state import Baseline, State, baseline_of, copied, restore, snapshot
from mlgym.backends.torch.state.changes import changes_in
from mlgym.backends.torch.state.contents import UNKNOWN_POSITION
from mlgym.backends.torch.state.encoding import Unstorable, unstorable_in


class MemberState:
    """Make it for a member that has just been built, and call `prepared` after its `prepare`."""

    def __init__(self, member: Member, has_users_parts: bool) -> None:
        self.member, self.baseline = member, baseline_of(member.network)
        if has_users_parts:  # they may hold state of their own, and refer to the network or be referred to by it
            roots = {"network": member.network, "optimizer": member.optimizers, "scheduler": member.schedulers}
            moments = frozenset(id(optimizer.state) for optimizer in member.optimizers)
            self.baseline = Baseline(roots | member.parts, excluded=moments)
        self._made_by_prepare: list[Any] = []

    def prepared(self) -> None:
        """`prepare` runs again before a warm start, so what it makes need not be stored."""
        if self.member.network.hooks("prepare"):
            values = [found.value for found in unstorable_in(changes_in(self.baseline.graph))]
            self._made_by_prepare = [v for v in values if v is not UNKNOWN_POSITION and not isinstance(v, Iterator)]

    def read(self) -> State:
        member = self.member
        return {
            "network": snapshot(member.network, self.baseline),
            "training": [module.training for module in member.network.modules()],
            "best": member.best,
            "optimizers": [optimizer.state_dict() for optimizer in member.optimizers],
            "schedulers": [s.state_dict() if _is_torchs(s) else None for s in member.schedulers],
            "progress": copied(vars(member.progress)),
            "loss_sum": member.loss_sum,
            "order": member.drawn_order,
            "gradients": [weight.grad for weight in member.optimized()] if member.overrides_zero_grad() else [],
        }

    def unstorable(self, state: State) -> list[Unstorable]:
        """What a warm start from this state would lack."""
        found = self.baseline.unstorable(state["network"])
        found += baseline_of(self.member.network).unstorable(state["best"]) if _has_changes(state["best"]) else []
        return self.without_prepared(found)

    def without_prepared(self, found: list[Unstorable]) -> list[Unstorable]:
        return [lost for lost in found if not any(lost.value is value for value in self._made_by_prepare)]

    def load(self, state: State) -> None:
        member, device = self.member, self.member.source.device
        if "frozen" in state:
            state = self._from_format_1(state)
        restore(member.network, state["network"], device, self.baseline)
        for module, training in zip(member.network.modules(), state["training"], strict=False):
            module.training = training
        member.best = copied(state["best"], device)
        member.progress, member.loss_sum = Progress(**state["progress"]), state["loss_sum"]
        member.drawn_order = None if state["order"] is None else np.asarray(state["order"])
        for optimizer, stored in zip(member.optimizers, state["optimizers"], strict=True):
            _load_in_place(optimizer, stored)
        for weight, gradient in zip(member.optimized(), state.get("gradients", ()), strict=False):
            weight.grad = copied(gradient, device)
        for scheduler, stored in zip(member.schedulers, state["schedulers"], strict=True):
            if stored is not None:
                scheduler.load_state_dict(stored)

    def _from_format_1(self, state: State) -> State:
        """Its optimizers lacked the parameters that were frozen when they were built, and it had no target units."""
        member, network = self.member, self.member.network
        post_processors = getattr(network.predictor, "post_processor_modules", nn.Module())
        lacking = {id(p) for p in network.parameters() if not p.requires_grad} | set(
            map(id, post_processors.parameters())
        )
        optimizers = [_with_all(*pair, lacking) for pair in zip(member.optimizers, state["optimizers"], strict=True)]
        for key, stored in state["parts"].items():
            member.parts[key].load_state_dict(stored)
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(name not in state["frozen"])
        now = copied(snapshot(network, self.baseline))
        neutral = {"offset": 0.0, "scale": 1.0, "gradient_scale": 1.0} if network.units else {}
        units = {f"units.{name}": now["weights"][f"units.{name}"].fill_(value) for name, value in neutral.items()}

        def upgraded(old: State) -> State:
            return old | {"weights": old["weights"] | units}

        return state | {
            "network": upgraded(state["network"]) | {"changes": now["changes"]},
            "training": [True] * len(list(network.modules())),
            "best": state["best"] and upgraded(state["best"]),
            "optimizers": optimizers,
            "order": None,
        }


def _has_changes(best: State | None) -> bool:
    return best is not None and "changes" in best


def _is_torchs(scheduler: Any) -> bool:
    """A user's own is stored as any other object is."""
    return type(scheduler).__module__.startswith("torch.optim")


def _with_all(optimizer: Optimizer, stored: State, lacking: set[int]) -> State:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if sum(len(group["params"]) for group in stored["param_groups"]) == len(parameters):
        return stored
    positions = [position for position, parameter in enumerate(parameters) if id(parameter) not in lacking]
    groups = zip(stored["param_groups"], optimizer.state_dict()["param_groups"], strict=True)
    return {
        "state": {positions[old]: moments for old, moments in stored["state"].items()},
        "param_groups": [old | {"params": new["params"]} for old, new in groups],
    }


def _load_in_place(optimizer: Optimizer, stored: State) -> None:
    """torch makes new containers, and the user's objects may refer to the old ones."""
    moments, groups = optimizer.state, optimizer.param_groups
    optimizer.load_state_dict(stored)
    moments.clear()
    moments.update(optimizer.state)
    for group, loaded in zip(groups, optimizer.param_groups, strict=True):
        group.update({key: value for key, value in loaded.items() if key != "params"})
    optimizer.state, optimizer.param_groups = moments, groups
    # torch gives all state its weight's type, also a mask or NAdam's float32 product.
    weights = [weight for group in groups for weight in group["params"]]
    for position, state in stored.get("state", {}).items():
        for name, value in state.items() if isinstance(position, int) and isinstance(state, dict) else ():
            loaded = moments[weights[position]].get(name)
            if isinstance(value, Tensor) and isinstance(loaded, Tensor) and loaded.dtype != value.dtype:
                moments[weights[position]][name] = value.to(loaded.device, copy=True)
