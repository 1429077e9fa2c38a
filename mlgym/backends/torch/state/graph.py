"""One walk over Python state. It records all that some objects can reach, and later tells what has changed."""

import gc
import os
import re
import sys
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import is_
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlgym.backends.torch.state.contents import (
    ATOMS,
    MODULE_TABLES,
    Contents,
    Variable,
    access,
    cached_by_type,
    environment_table,
    identical,
    is_frame,
    same,
    write,
)
from mlgym.config.user_code.sources import is_users_module
from mlgym.core.registry import components

# Code reaches whatever a script has lying about, such as its dataset. Past these sizes it is taken to be constant.
LONGEST_CONTAINER = 20_000
LARGEST_ARRAY = 1 << 20  # bytes
MOST_NODES = 50_000
_COMMON_ATOMS = {type(None), bool, int, float, str}  # they are most values, and need no call


@dataclass(slots=True, eq=False)
class Node:
    value: Any
    kind: type
    parent: "Node | None"
    label: str | int  # an attribute's name, or a position among the parent's items
    contents: Contents | None = None  # None for an object that is not looked into

    @property
    def path(self) -> str:
        """The same for the same place in another job, or in another process."""
        if self.parent is None:
            return str(self.label)
        return self.parent.child_path(self.label)

    def child_path(self, label: str | int) -> str:
        if isinstance(label, str):
            return f"{self.path}.{label}"
        if self.kind is FunctionType and label >= 2:  # after the two kinds of default
            return f"{self.path}.{self.value.__code__.co_freevars[label - 2]}"
        if self.kind in (Variable, CellType):
            return f"{self.path}:"
        key = self.contents.items[label - 1] if self.contents and isinstance(self.value, dict) and label % 2 else None
        return f"{self.path}[{key if isinstance(key, str) else label}]"


def readable(path: str) -> str:
    """A path as the user would write it."""
    path = re.sub(r"\._(?:modules|parameters|buffers)\[([^]]*)\]", r".\1", path)
    return path.replace(":", "").removeprefix("network.").removeprefix("predictor.")


def is_users_code(module: str | None) -> bool:
    """The user's files and notebooks, and packages that have registered a component."""
    if not isinstance(module, str):
        return False
    package = module.partition(".")[0]
    if package in ("mlgym", "torch", "builtins"):
        return False
    namespace = vars(sys.modules[module]) if module in sys.modules else {"__name__": module}
    return is_users_module(namespace) or package in _component_packages(len(components()))


@lru_cache(1)
def _component_packages(_count: int) -> set[str]:
    return {component.module.partition(".")[0] for component in components().values()}


@lru_cache(4096)
def names_in(code: CodeType) -> tuple[str, ...]:
    """All that the code may use as the name of a global or an attribute, also in the functions within it."""
    names = [*code.co_names, *(text for text in code.co_consts if isinstance(text, str) and text.isidentifier())]
    names += [name for inner in code.co_consts if isinstance(inner, CodeType) for name in names_in(inner)]
    return tuple(dict.fromkeys(names))


class Graph:
    """The objects that `roots` reach, as they are now. The values in tensors are no part of it.

    With `follow_code`, it includes the classes of the user's objects and the globals that their code names. It does not
    enter the objects whose ids are `excluded`, nor the globals whose names are.
    """

    def __init__(self, roots: dict[str, Any], follow_code: bool = False, excluded: Container[int | str] = ()) -> None:
        self.follow_code, self.excluded = follow_code, excluded
        self.nodes: list[Node] = []
        self.by_id: dict[int, Node] = {}
        self._variables: set[tuple[int, str]] = set()
        self._watched: tuple[list[Any], list[Any]] | None = None
        self.extend(roots)

    def extend(self, roots: dict[str, Any], code: Iterable[tuple[CodeType, dict[str, Any]]] = ()) -> None:
        """Add further roots, and the globals that some code names."""
        position = len(self.nodes)
        for name, value in roots.items():
            self._add(value, None, name)
        for block, scope in code:
            self._add_globals(block, scope)
        while position < len(self.nodes) and self.complete:
            self._enter(self.nodes[position])
            position += 1
        self._watched = None
        vars(self).pop("_holders", None)

    @property
    def complete(self) -> bool:
        return not self.follow_code or len(self.nodes) < MOST_NODES

    def _add(self, value: Any, parent: Node | None, label: str | int) -> None:
        if not _is_atom_type(type(value)) and id(value) not in self.by_id:
            node = self.by_id[id(value)] = Node(value, type(value), parent, label)
            self.nodes.append(node)

    def _enter(self, node: Node) -> None:
        value, read = node.value, access(node.kind).read
        if (
            read is None
            or id(value) in self.excluded
            or (node.kind is Variable and node.label in self.excluded)
            or not self._is_followed(value)
        ):
            return
        contents = node.contents = read(value)
        for label, child in contents.children():
            if type(child) not in _COMMON_ATOMS:
                self._add(child, node, label)
        if self.follow_code:
            if isinstance(value, FunctionType) and is_users_code(value.__globals__.get("__name__")):
                self._add_globals(value.__code__, value.__globals__)
            elif is_users_code(node.kind.__module__):
                self._add(node.kind, node, "__class__")

    def _is_followed(self, value: Any) -> bool:
        if isinstance(value, type):
            return self.follow_code and is_users_code(value.__module__)
        return not (self.follow_code and _is_large(value))

    def too_large(self, code: Iterable[CodeType]) -> Node | None:
        """An object that was left out for its size, although this code may read it."""
        names = {name for block in code for name in (*names_in(block), *block.co_freevars)}
        for node in self.nodes:
            if not node.contents and _is_large(node.value) and re.findall(r"\.(\w+)", node.path)[-1] in names:
                return node
        return None

    def _add_globals(self, code: CodeType, scope: dict[str, Any]) -> None:
        names = names_in(code)
        if "environ" in names or "getenv" in names:
            self._add(os.environ, None, "os.environ")
        imported = [sys.modules[name] for name in names if name in sys.modules and is_users_code(name)]
        scopes = {id(table): table for table in (scope, *map(vars, imported))}
        pending = list(scopes.values())
        for table in pending:  # grows with each of the user's modules that is named, as in `settings.beta`
            for name in filter(table.__contains__, names):
                if (id(table), name) not in self._variables and not name.startswith("__"):
                    self._variables.add((id(table), name))
                    self._add(Variable(table, name), None, f"{table.get('__name__')}.{name}")
                value = table[name]
                if isinstance(value, ModuleType) and id(vars(value)) not in scopes and is_users_code(value.__name__):
                    pending.append(scopes.setdefault(id(vars(value)), vars(value)))

    def of_type(self, kind: Any) -> list[Any]:
        return [node.value for node in self.nodes if node.contents and isinstance(node.value, kind)]

    def differing(self) -> Iterator[tuple[Node, Contents]]:
        """The objects that are not as they were, each with its present contents."""
        for node in self.nodes:
            if node.contents:
                now = access(node.kind).read(node.value)  # type: ignore[misc]
                if type(node.value) is not node.kind or not _equal(node.contents, now):
                    yield node, now

    def reset(self) -> None:
        """Undo all changes. Raises TypeError if one cannot be undone."""
        for node, _ in list(self.differing()):
            assert node.contents
            put_back(node, node.contents)

    def changed(self) -> bool:
        """Whether an object differs, or a tensor lies elsewhere than at the last `watch`. It takes microseconds."""
        assert self._watched is not None, "call `watch` first"
        (references, marks), (old_references, old_marks) = self._look(), self._watched
        if marks != old_marks or not all(same(node.contents.state, _state_of(node)) for node in self._holders[2]):  # type: ignore[union-attr]
            return True
        if len(references) == len(old_references) and all(map(is_, references, old_references)):
            return False
        if next(self.differing(), None):
            return True
        self._watched = references, marks  # something took an equal value, or is none of our business
        return False

    def watch(self) -> None:
        """Note where the tensors lie now, for `changed`."""
        self._watched = self._look()

    def _look(self) -> tuple[list[Any], list[Any]]:
        """The garbage collector lists what all the objects refer to in one call, which is what makes this quick."""
        holders, tensors, _ = self._holders
        references = gc.get_referents(*holders)
        for tensor in tensors:
            references += tensor._backward_hooks, tensor._post_accumulate_grad_hooks, tensor.requires_grad
        return references, [(tensor.data_ptr(), tensor.shape, tensor.stride()) for tensor in tensors]

    @cached_property
    def _holders(self) -> tuple[list[Any], list[Tensor], list[Node]]:
        nodes = [node for node in self.nodes if node.contents]
        holders = {id(holder): holder for node in nodes for holder in _holders_of(node.value)}
        tensors = [tensor for tensor in self.of_type(Tensor) if tensor.layout == torch.strided]
        return (
            list(holders.values()),
            tensors,
            [node for node in nodes if node.contents and node.contents.state is not None],
        )


def _is_large(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.nbytes > LARGEST_ARRAY
    if isinstance(value, list | tuple | dict):
        return len(value) > LONGEST_CONTAINER
    return is_frame(type(value)) and value.size > LONGEST_CONTAINER


def put_back(node: Node, contents: Contents) -> None:
    if type(node.value) is not node.kind:
        node.value.__class__ = node.kind
    write(node.value, contents)


def is_atom(value: Any) -> bool:
    return _is_atom_type(type(value))


@cached_by_type
def _is_atom_type(kind: type) -> bool:
    return issubclass(kind, ATOMS)


def _state_of(node: Node) -> Any:
    return access(node.kind).read(node.value).state  # type: ignore[misc]


def _holders_of(value: Any) -> list[Any]:
    """The objects whose references change when this one does."""
    if isinstance(value, Variable):
        return [value.scope]
    if value is os.environ:
        return [environment_table()]
    if isinstance(value, type):
        return gc.get_referents(vars(value))  # the dict behind a class's read-only view
    if isinstance(value, nn.Module):
        return [value, vars(value), *(vars(value).get(name) for name in MODULE_TABLES)]
    if isinstance(value, Tensor):
        return [vars(value), value._backward_hooks, value._post_accumulate_grad_hooks]
    return [value, getattr(value, "__dict__", None)]


def _equal(old: Contents, new: Contents) -> bool:
    before = [*old.attributes, *old.attributes.values(), *old.items]
    now = [*new.attributes, *new.attributes.values(), *new.items]
    if old.state is None and len(before) == len(now) and all(map(is_, before, now)):  # the usual case, and quick
        return True
    return (
        old.attributes.keys() == new.attributes.keys()
        and all(identical(value, new.attributes[name]) for name, value in old.attributes.items())
        and len(old.items) == len(new.items)
        and all(map(identical, old.items, new.items))
        and (old.state is None or same(old.state, new.state))
    )
