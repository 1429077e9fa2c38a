"""State outside a job's own objects: globals, class attributes, closures and the environment.

A job that trains alone has it to itself. Jobs that train side by side must each find it as they would alone.
"""

import dis
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mlgym.backends.torch.state.changes import Changes, apply_changes, changes_in
from mlgym.backends.torch.state.contents import UNKNOWN_POSITION, Contents, Variable, identical, same
from mlgym.backends.torch.state.encoding import unstorable_in
from mlgym.backends.torch.state.graph import LARGEST_ARRAY, Graph, Node, is_users_code, put_back, readable
from mlgym.core.errors import InputError, Unstackable
from mlgym.core.job_config import JobConfig, component_of, entry, nodes_in

Item = TypeVar("Item")

_FORGOTTEN = object()
IN_NETWORK = ("model", "loss", "preprocess", "post_processors")
AROUND_NETWORK = (
    *("optimizer", "scheduler", "sampler", "collator", "trainer"),
    *("evaluator", "metrics", "early_stopping", "checkpointing", "callbacks"),
)


def users_factories(job_config: JobConfig, keys: Iterable[str]) -> dict[str, Any]:
    """The components under these keys that are not built in, by name."""
    used = [component_of(node) for node in nodes_in([entry(job_config, key) for key in keys])]
    return {c.key: c.factory for c in used if c.kind != "data" and not c.is_built_in}


@dataclass
class _Record:
    """The shared state at one moment, with the values of its small tensors."""

    graph: Graph
    tensors: list[tuple[Node, Tensor]]
    logs: list[Node]

    def changed(self) -> bool:
        for node in self.logs:  # that a log has grown is no change
            if node.contents:
                node.contents.items.extend(node.value[len(node.contents.items) :])
        return self.graph.changed() or not all(same(node.value, before) for node, before in self.tensors)

    def changes(self) -> Changes:
        altered = [node for node, before in self.tensors if not same(node.value, before)]
        return changes_in(self.graph) | {f"{n.path}:values": {"tensor": n.value.detach().clone()} for n in altered}

    @torch.no_grad()
    def reset(self) -> None:
        self.graph.reset()
        for node, before in self.tensors:
            if not same(node.value, before):
                node.value.copy_(before)


class SharedState:
    """What the code of a job's components can reach. Built-in components have none, and then this costs nothing."""

    def __init__(
        self,
        job_config: JobConfig,
        job_objects: Iterable[Any] = (),
        jobs: int = 1,
        network_only: bool = False,
        built: Sequence[Any] = (),
    ) -> None:
        self.jobs = jobs  # that are training
        self.network_code = users_factories(job_config, IN_NETWORK)
        self.other_code = {} if network_only else users_factories(job_config, AROUND_NETWORK)
        self._excluded: set[int | str] = set(map(id, job_objects))
        self._excluded |= self._used_only_to_build(built) if built else set()
        self._logs = self._find_logs()
        self._start, self._last = self._record(), self._record()
        self._untouched = self._record()  # as `_start`, but without the values that have ever changed
        self._touched = False

    def _used_only_to_build(self, built: Sequence[Any]) -> set[int | str]:
        """Jobs are built one after the other anyway, so what no later code can reach is of no concern."""
        factories = self.network_code | self.other_code
        if not factories:
            return set()
        constructors = {id(factory.__init__) for factory in factories.values() if isinstance(factory, type)}  # type: ignore[misc]
        later = Graph({"built": list(built)}, True, constructors)
        names = {node.label for node in later.nodes if node.kind is Variable}
        nodes = Graph(factories, True, self._excluded).nodes
        unreached = {id(n.value) for n in nodes if n.kind in (list, set, dict) and id(n.value) not in later.by_id}
        return unreached | {node.label for node in nodes if node.kind is Variable and node.label not in names}

    def _find_logs(self) -> set[int]:
        """A list that the code only ever appends to is a log, and no input to any job."""
        if not self.other_code:
            return set()
        graph = Graph(self.network_code | self.other_code, True, self._excluded)
        code = [function.__code__ for function in graph.of_type(FunctionType) if is_users_code(function.__module__)]
        holders = Counter(id(child) for node in graph.nodes if node.contents for _, child in node.contents.children())
        return {
            id(node.value)
            for node in graph.nodes
            if node.kind is list
            and holders[id(node.value)] == 1
            and (name := re.search(r"\.(\w+):?$", node.path))
            and all(_only_appends(block, name[1]) for block in code)
        }

    def _record(self) -> _Record:
        graph = Graph(self.network_code, True, self._excluded)  # first, so that its paths need no other component
        graph.extend(self.other_code)
        graph.watch()
        small = [
            n
            for n in graph.nodes
            if n.contents and isinstance(n.value, Tensor) and n.value.numel() <= LARGEST_ARRAY // 4
        ]
        logs = [graph.by_id[key] for key in self._logs if key in graph.by_id]
        return _Record(graph, [(node, node.value.detach().clone()) for node in small], logs)

    def for_each(self, items: Sequence[Item], call: Callable[[Item], Any]) -> None:
        """Let each member's code find the same shared state. It must also leave the same."""
        if len(items) < self.jobs or self.jobs == 1 or not self._last.graph.nodes:
            for item in items:
                call(item)
            if len(items) < self.jobs:
                self.require_unchanged()
            return
        self.require_unchanged()
        first = None
        for item in items:
            if first:
                self._last.reset()
            call(item)
            changes = self._last.changes() if self._last.changed() else {}
            first = changes if first is None else first
            if not same(first, changes):
                path = next(path for path in first | changes if not same(first.get(path), changes.get(path)))
                raise Unstackable(_shared(path, "each job sets differently"))
        if first:
            self._last = self._record()

    def require_unchanged(self, how: str = "changes as it trains") -> None:
        """Outside `for_each`, one job's change would reach the others."""
        if self.jobs == 1 or not self._last.graph.nodes:
            return
        if not self._last.graph.complete:
            raise Unstackable("its code reaches too many global objects to watch them")
        if self._last.changed():
            raise Unstackable(_shared(next(iter(self._last.changes()), "a tensor"), how))

    def accept(self) -> None:
        """Take the state as it is now for that of all members."""
        if self._last.changed():
            self._last = self._record()

    def reset(self) -> None:
        """Undo what has happened since this was made, as far as that can be done."""
        if not self._start.graph.nodes:
            return
        with suppress(TypeError):
            self._start.reset()
        self.accept()

    def state(self) -> Changes:
        """The values that have ever changed. Growing collections, and whatever holds a module, are left out."""
        if not self._untouched.graph.nodes or not (self._untouched.changed() or self._touched):
            return {}
        nodes = {node.path: (node, now) for node, now in self._untouched.graph.differing()}
        changes = self._untouched.changes()
        values = {path: change for path, change in changes.items() if _is_value(nodes.get(path, [None])[0], change)}
        for path in values.keys() & nodes.keys():
            _forget_changed(*nodes[path])
        self._touched |= bool(values)
        return values

    @torch.no_grad()
    def load(self, state: Changes) -> None:
        """Only the places that `state` names are touched."""
        record = self._record()
        for node, _ in record.tensors:
            if change := state.get(f"{node.path}:values"):
                node.value.copy_(change["tensor"])
        paths = {node.path for node in record.graph.nodes}
        with suppress(InputError, IndexError):  # the script is in another state than the one that stored this
            apply_changes(record.graph, {path: change for path, change in state.items() if path in paths})
        self.accept()

    def return_to(self, state: Changes) -> None:
        """Make the values what they were when `state` was read, also those that first changed after that."""
        if touched := self.state():
            for node in self._start.graph.nodes:
                if node.contents and node.path in touched:
                    put_back(node, node.contents)
            for node, before in self._start.tensors:
                if f"{node.path}:values" in touched:
                    node.value.detach().copy_(before)
            self.load(state)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """For work that is no part of training."""
        before = self._record()
        try:
            yield
        finally:
            with suppress(TypeError):
                before.reset()
            self.accept()


def _only_appends(code: CodeType, name: str) -> bool:
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    uses = [following for i, following in pairwise(instructions) if i.argval == name and i.opname != "LOAD_CLOSURE"]
    inner = [block for block in code.co_consts if isinstance(block, CodeType)]
    return all(use.argval in ("append", "extend") for use in uses) and all(_only_appends(b, name) for b in inner)


def _forget_changed(node: Node, now: Contents) -> None:
    """So that a value counts as changed even when it is back where it began."""
    assert node.contents
    attributes, items, _ = node.contents
    for name in [name for name in attributes if not identical(attributes[name], now.attributes.get(name))]:
        attributes[name] = _FORGOTTEN
    for position in range(min(len(items), len(now.items))):
        items[position] = items[position] if identical(items[position], now.items[position]) else _FORGOTTEN


def _is_value(node: Node | None, change: dict[str, Any]) -> bool:
    if node and node.contents:
        if node.contents.state is UNKNOWN_POSITION:
            return False
        if isinstance(node.value, list | deque | set) and len(node.value) != len(node.contents.items):
            return False
    return not unstorable_in(change) and not _has_module(change)


def _has_module(written: Any) -> bool:
    if isinstance(written, dict):
        return "training" in written or any(map(_has_module, written.values()))
    return any(map(_has_module, written)) if isinstance(written, list) else isinstance(written, nn.Parameter)


def _shared(path: str, how: str) -> str:
    name = readable(path.removesuffix(":values"))
    return f"all jobs in a process share `{name}`, which {how}"
