"""Trains members together. The members are the truth, and a stack is derived from them again whenever they change."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mlgym.backends.torch.engines import OPTIMIZER_SEED, Setup, executors, leave_stack
from mlgym.backends.torch.gpu import is_gpu
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.module_state import State, copied, map_tensors, snapshot
from mlgym.backends.torch.randomness import seed_globally
from mlgym.backends.torch.replay.executor import StepExecutor
from mlgym.backends.torch.stacking.arrangement import Arrangement
from mlgym.backends.torch.stacking.audit import audit
from mlgym.backends.torch.stacking.layout import Layout
from mlgym.backends.torch.stacking.updates import Updates, rules_of
from mlgym.backends.torch.stacking.vmapped import VmappedNetwork, as_unstackable
from mlgym.backends.torch.state.changes import Changes, apply_changes, changes_in
from mlgym.backends.torch.state.encoding import unstorable_in
from mlgym.backends.torch.state.graph import Graph, readable
from mlgym.backends.torch.step_inputs import Inputs
from mlgym.backends.torch.steps import Step
from mlgym.components.loss_terms import Terms
from mlgym.core.batch import Predictions
from mlgym.core.errors import Unstackable

MOST_KINDS = 8  # of members that a new stack's audit takes one by one


class StackEngine:
    def __init__(self, arrangement: Arrangement, setup: Setup, audited: bool) -> None:
        """Unless it is `audited`, its first step is, for one member of each kind."""
        self.arrangement, self.setup, self.layouts = arrangement, setup, arrangement.layouts
        self.members, self.template = [layout.member for layout in self.layouts], arrangement.template
        self.rules = rules_of(self.template)
        self.updates = Updates(arrangement, self.rules)
        stacked = {
            index: arrangement.stacked(index) for index in arrangement.shapes if index not in self.updates.weights
        }
        for index, tensor in stacked.items():
            arrangement.adopt(index, tensor)
        self.vmapped = VmappedNetwork(arrangement, self.updates.weights | stacked, range(len(self.members)))
        self.training, self.scoring = executors(self.members, setup, seeds=False)
        self.stale = False
        self._watches = [self.template.graph]
        if setup.has_users_parts:
            self._watches = [
                graph for layout in self.layouts for graph in (layout.graph, self._optimizer_graph(layout))
            ]
        for graph in self._watches:
            graph.watch()
        self._networks = [member.network for member in (self.members if setup.has_users_parts else self.members[:1])]
        self._modules = [module for network in self._networks for module in network.modules()]
        self._has_usual_train = all(getattr(m.train, "__func__", None) is torch.nn.Module.train for m in self._modules)
        self._unused = [frozenset[int]()] * len(self.members)  # by member: the weights without a gradient
        self._changes: Changes = {}  # that the template has made to itself, and the others have yet to get
        self._audited, self._last_step = audited, None  # type: tuple[bool, tuple[Step, Inputs] | None]
        self._best: dict[int, Tensor] = {}
        self._best_states: dict[int, State] = {}

    def _optimizer_graph(self, layout: Layout) -> Graph:
        """All that the stack has taken from a member's optimizers, apart from the numbers that `refresh` reads."""
        member = layout.member
        groups = [group for optimizer in member.optimizers for group in optimizer.param_groups]
        stepped_here = [o for o, rules in zip(member.optimizers, self.rules, strict=True) if rules]
        roots = {"groups": [o.param_groups for o in member.optimizers], "parameters": [g["params"] for g in groups]}
        return Graph(roots | {"optimizers": stepped_here}, excluded={*map(id, groups), *layout.index})

    def set_training(self, training: bool) -> None:
        if self._has_usual_train:  # which this does, in a tenth of the time
            for module in self._modules:
                vars(module)["training"] = training
        else:
            for network in self._networks:
                network.train(training)

    def step(self, step: Step, inputs: Inputs) -> Terms:
        members = step.members
        if self.setup.users_code_in_step:
            if step.fresh:
                self._zero_gradients(members)
            self._require_unchanged("its collator or dataset")
        if not self._audited:
            self._audited = True
            self._audit(step, inputs, kinds_among(self.members[members]))
        if self._last_step is None or step.stop - step.first == len(self.members):
            self._last_step = step, inputs.cloned() if self.setup.audit_is_due else inputs
        backward = partial(self._backward, step)
        unused, names, *means = self._run(self.training, ("backward", step), backward, members, inputs)
        unused = unused if step.fresh else unused & self._unused[step.first]
        self._unused[members] = [unused] * (step.stop - step.first)
        if step.update:
            self._update(step, unused, inputs)
            if self.vmapped.network.step_hook_arguments:
                hook = partial(self.vmapped.after_step, members)
                self._run(self.training, ("after_step", step), hook, members, inputs)
        return dict(zip(names, means, strict=True))

    def _zero_gradients(self, members: slice) -> None:
        """A stack overwrites its gradients, so an optimizer's `zero_grad` must drop them all."""

        def zero(member: Member) -> None:
            if member.zero_gradients():
                raise Unstackable("its optimizer's `zero_grad` keeps gradients")

        if self.members[0].overrides_zero_grad():
            self.setup.shared.for_each(self.members[members], zero)

    def _backward(self, step: Step, inputs: Inputs) -> Sequence[Any]:
        means, gradients = self.vmapped.gradients(step.members, inputs, step.share)
        self.updates.store(step.members, gradients, step.fresh)
        unused = frozenset(index for index, gradient in gradients.items() if gradient is None)
        return unused, tuple(means), *means.values()

    def _update(self, step: Step, unused: frozenset[int], inputs: Inputs) -> None:
        keep_grads = self.setup.has_users_parts or bool(self.updates.stepping[0])
        if is_gpu(inputs.keys.device):
            # A graph holds the stretches of weights that were updated as one when it was captured.
            name = "update", step, unused, *(optimizer.stretches for optimizer in self.updates.flat)
            self.training.run(name, lambda _: self.updates.apply(step.members, unused, keep_grads), inputs)
        else:
            self.updates.apply(step.members, unused, keep_grads)

        def step_alone(row: int) -> None:
            self.updates.show_gradients(row, unused, copy=self.setup.has_users_parts)
            if self.setup.has_users_parts:
                seed_globally(int(inputs.seeds[row - step.first]) + OPTIMIZER_SEED)
            for optimizer in self.updates.stepping[row]:
                optimizer.step()

        if self.updates.stepping[0]:
            self.setup.shared.for_each(range(step.first, step.stop), step_alone)
            if self.setup.has_users_parts:
                self._require_unchanged("its optimizer")

    def _require_unchanged(self, who: str) -> None:
        self.training.disturb()
        if any(graph.changed() for graph in self._watches[bool(self._changes) :]):
            raise Unstackable(f"{who} changes the model within a step, other than its weights in place")

    def _run(
        self, executor: StepExecutor, name: Hashable, part: Callable[[Inputs], Any], members: slice, inputs: Inputs
    ) -> Any:
        try:
            results = executor.run(name, part, inputs)
            if executor.ran_python and self.template.graph.changed():
                self._note_changes(members)
        except Exception as error:
            raise as_unstackable(error) from error
        return results

    def _note_changes(self, members: slice) -> None:
        """No code under `vmap` can tell the members apart, so each would have changed itself as the template did."""
        self._changes = changes_in(self.template.graph)
        for path, change in self._changes.items():
            tensors: list[Tensor] = []
            map_tensors(change, tensors.append)
            if tensors or unstorable_in(change) or members.stop - members.start < len(self.members):
                name = ".".join([path, *list(change.get("attributes", ()))[:1]])
                raise Unstackable(f"it changes `{readable(name)}` as it trains")
            self.stale |= "requires_grad" in change.get("attributes", ())

    def predict(self, members: slice, inputs: Inputs) -> tuple[Predictions, Tensor]:
        def part(batch: Inputs) -> Sequence[Any]:
            predictions, losses = self.vmapped.predict(members, batch)
            return tuple(predictions), losses, *predictions.values()

        names, losses, *values = self._run(self.scoring, (members.start, members.stop), part, members, inputs)
        return dict(zip(names, values, strict=True)), losses

    def audit(self, turn: int) -> None:
        self.training.audit()
        if self._last_step and not self._changes:  # with changes, the stack is about to be derived and audited anew
            step, inputs = self._last_step
            self._audit(step, inputs, [-turn % (step.stop - step.first)])

    def _audit(self, step: Step, inputs: Inputs, positions: list[int]) -> None:
        audit(self.arrangement, [step.first + position for position in positions], inputs.of_members(positions))
        self.training.disturb()

    def write_back(self) -> None:
        if self._changes:
            for layout in self.layouts[1:]:
                apply_changes(layout.graph, self._changes)
            self.stale, self._changes, self._best_states = True, {}, {}

    def write_back_modes(self) -> None:
        modes = [module.training for module in self.members[0].network.modules()]
        for member in self.members[1:]:
            for module, training in zip(member.network.modules(), modes, strict=False):
                vars(module)["training"] = training

    def before_users_code(self) -> None:
        self.write_back()
        for row, unused in enumerate(self._unused if self._last_step and not self.stale else ()):
            self.updates.show_gradients(row, unused, copy=True)

    def after_users_code(self) -> None:
        self.training.disturb()
        self.stale = self.stale or any(graph.changed() for graph in self._watches)
        self.stale = self.stale or any(rules_of(layout) != self.rules for layout in self.layouts)
        self.stale = self.stale or any(optimizer.step_counts_have_parted() for optimizer in self.updates.flat)

    def refresh(self) -> None:
        for optimizer in () if self.stale else self.updates.flat:
            optimizer.refresh()

    def keep_best(self, improved: list[bool]) -> None:
        """One copy for each tensor of the stack. A member's best state looks at its row of those."""
        rows = [row for row, better in enumerate(improved) if better]
        if not self._best:
            self._best = {index: torch.empty_like(tensor) for index, tensor in self.vmapped.stacked.items()}
            self._best_rows = {index: self.arrangement.rows(index, best) for index, best in self._best.items()}
        chosen = torch.tensor(rows, dtype=torch.long).to(self.members[0].source.device, non_blocking=True)
        for index, best in self._best.items() if rows else ():
            best[chosen] = self.vmapped.stacked[index][chosen]
        for row in rows:
            if row not in self._best_states:
                self._best_states[row] = map_tensors(snapshot(self.members[row].network), partial(self._best_of, row))
            self.members[row].best = self._best_states[row]

    def _best_of(self, row: int, tensor: Tensor) -> Tensor:
        index = self.layouts[row].index.get(id(tensor))
        if index is None and any(tensor.data_ptr() == other.data_ptr() for other in self.layouts[row].tensors):
            raise Unstackable("its `state_dict` is made anew each time")
        return self._best_rows[index][row] if index in self._best_rows else tensor.detach().clone()

    def release(self, leaving: set[Member]) -> None:
        self.write_back()
        self.write_back_modes()
        for layout in self.layouts:
            if self._best:
                layout.member.best = copied(layout.member.best)
            if layout.member in leaving:
                leave_stack(layout.member, [layout.tensors[index] for index in self.arrangement.shapes])


def kinds_among(members: Sequence[Member]) -> list[int]:
    """The position of one member for each setting of the model and the loss.

    Of many settings, those with the least and the greatest value of each number stand for all. They run the same code,
    since a stack refuses any branch on a number that its members would take differently.
    """
    settings = [[member.config["model"], member.config["loss"]] for member in members]
    rows = sorted({repr(values): row for row, values in enumerate(settings)}.values())
    if len(rows) <= MOST_KINDS:
        return rows
    numbers = [_numbers_in(settings[row]) for row in rows]
    ends = {rows[values.index(end(values))] for values in zip(*numbers, strict=False) for end in (min, max)}
    return sorted(ends) or rows


def _numbers_in(value: Any) -> list[float]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in _numbers_in(item)]
    return [value] if isinstance(value, int | float) else []
