"""Divides a work item's members into stacks of those that are alike, and again whenever they are changed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from torch import Tensor

from mlgym.backends.torch.engines import Engine, LoneEngine, Setup, lay_out_for_torch, leave_stack
from mlgym.backends.torch.member import Member
from mlgym.backends.torch.stacking.arrangement import Arrangement
from mlgym.backends.torch.stacking.audit import audit
from mlgym.backends.torch.stacking.engine import StackEngine, kinds_among
from mlgym.backends.torch.stacking.layout import Layout
from mlgym.backends.torch.stacking.updates import rules_of
from mlgym.backends.torch.state.graph import Graph
from mlgym.backends.torch.step_inputs import Inputs
from mlgym.backends.torch.steps import RowTable, evaluation_keys
from mlgym.core.errors import Unstackable
from mlgym.core.garbage import collector_paused

# What members of a stack must have in common, from the least to the most. The first that passes an audit is used.
_LIKENESS: list[Callable[[Layout], Any]] = [
    lambda layout: (layout.structure, rules_of(layout), layout.member.progress.in_eval_mode),
    lambda layout: (layout.shapes, layout.integers),
    lambda layout: layout.floats,
]


def _watch(member: Member) -> Graph:
    groups = [group for optimizer in member.optimizers for group in optimizer.param_groups]
    roots = {"network": member.network, "groups": [optimizer.param_groups for optimizer in member.optimizers]}
    graph = Graph(roots | {"parameters": [group["params"] for group in groups]}, excluded=set(map(id, groups)))
    graph.watch()
    return graph


class Groups:
    def __init__(self, setup: Setup, lone: Callable[[Member, Setup], Engine] = LoneEngine) -> None:
        self.setup, self.lone = setup, lone
        self.stack_of_one = False  # for a trial of whether a job would stack
        self.members: list[Member] = []
        self.engines: list[Engine] = []
        self.difference: str | None = None  # the last thing that kept members apart
        self.retired: list[tuple[bool, int, str | None]] = []  # of each past engine, as `usage` gives it
        self._apart: list[Graph] = []  # of the members that train alone only while they are unlike the others

    def update(self, members: list[Member]) -> bool:
        """Have an engine for each of these members. True if the engines are new."""
        for engine in self.engines:
            engine.write_back()
        changed = not self.engines or any(engine.stale for engine in self.engines)
        changed = changed or any(graph.changed() for graph in self._apart)
        if not changed and members == self.members:
            return False
        self.release(staying=members)
        with collector_paused():
            self.members, self.engines = members, list(self._engines(members, audited=not changed))
        # A warm start would stack members that have become alike again, so this run must too.
        alone = [e.members[0] for e in self.engines if len(members) > 1 and not isinstance(e, StackEngine)]
        self._apart = list(map(_watch, alone)) if self.setup.has_users_parts else []
        return True

    def release(self, staying: Sequence[Member] = ()) -> None:
        leaving = set(self.members) - set(staying)
        for engine in self.engines:
            engine.release(leaving)
        self.retired, self.members, self.engines = list(dict.fromkeys(self.usage())), [], []

    def usage(self) -> list[tuple[bool, int, str | None]]:
        """For each engine so far: whether it was a stack, whether it replayed, and what kept it from that."""
        now = [(isinstance(e, StackEngine), bool(e.training.replays), e.training.obstacle) for e in self.engines]
        return [*self.retired, *now]

    def _engines(self, members: list[Member], audited: bool) -> Iterator[Engine]:
        layouts = [Layout(member) for member in members] if len(members) > 1 or self.stack_of_one else []
        if not layouts:
            yield self._alone(members[0])
            return
        for layout in layouts if self.setup.shared.network_code or self.setup.has_users_parts else ():
            layout.check_stackable(self._tensors_outside_network(layout.member))
        for arrangement in self._arrange(layouts, 0):
            if len(arrangement.layouts) > 1 or (self.stack_of_one and len(members) == 1):
                yield StackEngine(arrangement, self.setup, audited or not arrangement.is_exact)
            else:
                yield self._alone(arrangement.template.member)

    def _alone(self, member: Member) -> Engine:
        if self.retired:
            tensors = Layout(member).tensors
            leave_stack(member, [t for t in tensors if t.untyped_storage().nbytes() > t.nbytes and not t._is_view()])
            lay_out_for_torch(member)
        return self.lone(member, self.setup)

    def _tensors_outside_network(self, member: Member) -> list[Tensor | np.ndarray]:
        if not self.setup.has_users_parts:
            return []
        roots = member.parts | {"schedulers": member.schedulers}
        return Graph(roots, excluded={id(member.network.model), *map(id, member.optimizers)}).of_type(
            Tensor | np.ndarray
        )

    def _arrange(self, layouts: list[Layout], level: int) -> Iterator[Arrangement]:
        for alike in self._partition(layouts, _LIKENESS[level]):
            arrangement = Arrangement(alike)
            if arrangement.is_exact or level + 1 == len(_LIKENESS) or self._passes_audit(arrangement):
                yield arrangement
            else:
                yield from self._arrange(alike, level + 1)

    def _partition(self, layouts: list[Layout], key: Callable[[Layout], Any]) -> list[list[Layout]]:
        found: list[tuple[Any, list[Layout]]] = []
        for layout in layouts:
            value = key(layout)
            if part := next((part for other, part in found if other == value), None):
                part.append(layout)
            else:
                found.append((value, [layout]))
        if len(found) > 1:
            self.difference = found[0][1][0].difference(found[1][1][0])
        return [part for _, part in found]

    def _passes_audit(self, arrangement: Arrangement) -> bool:
        """For members that differ in numbers or sizes."""
        members = [layout.member for layout in arrangement.layouts]
        if arrangement.padded_axes and not all(rules_of(arrangement.template)):  # torch's own steps need whole tensors
            return False
        if members[0].source.x is None or members[0].parts["collator"]:  # a batch more would change their state
            return False
        rows, modules = kinds_among(members), list(members[0].network.modules())
        modes = [module.training for module in modules]
        try:
            members[0].network.train() if not self.setup.overrides_train else None
            with suppress(Unstackable):
                audit(arrangement, rows, self._some_inputs([members[row] for row in rows]))
                return True
            return False
        finally:
            for module, training in zip(modules, modes, strict=True):
                module.training = training

    def _some_inputs(self, members: list[Member]) -> Inputs:
        size = min(members[0].config["batch_size"], *(len(member.job.fold.train) for member in members))

        def spread_out(member: Member) -> np.ndarray:
            return member.job.fold.train[:: len(member.job.fold.train) // size][:size]

        table = RowTable(
            members, self.setup.shared, lambda m: id(m.job.fold), spread_out, evaluation_keys(members, size)
        )
        return table.fetch(slice(0, len(members)), 0, 0, size)
