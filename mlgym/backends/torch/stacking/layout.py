"""Where a member keeps its tensors and numbers, and all else that must be equal for members to share a stack."""

import weakref
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.state.contents import UNKNOWN_POSITION
from mlgym.backends.torch.state.graph import Graph, Node, is_atom, readable
from mlgym.core.builder import PerMemberNumber
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import Unstackable

_NUMBERS = (int, float, PerMemberNumber)


@dataclass(frozen=True)
class _Closure:
    """Lets a variable that a function has captured, or one of its defaults, be set like an item."""

    holder: CellType | FunctionType

    def __getitem__(self, position: int) -> Any:
        return self.holder.cell_contents if isinstance(self.holder, CellType) else self.holder.__defaults__[position]  # type: ignore[index]

    def __setitem__(self, position: int, value: Any) -> None:
        if isinstance(self.holder, CellType):
            self.holder.cell_contents = value
        else:
            defaults = self.holder.__defaults__ or ()
            self.holder.__defaults__ = (*defaults[:position], value, *defaults[position + 1 :])


class Place(NamedTuple):
    """`table[key]` is `value`."""

    table: Any
    key: Any
    value: Any
    node: Node
    label: str | int

    @property
    def name(self) -> str:
        return readable(self.node.child_path(self.label))


class Layout:
    def __init__(self, member: Member) -> None:
        self.member, self.graph = member, Graph({"network": member.network})
        self.tensors: list[Tensor] = self.graph.of_type(Tensor)
        self.index = {id(tensor): index for index, tensor in enumerate(self.tensors)}
        self.tensor_places: list[tuple[Place, int]] = []
        self.number_places: list[Place] = []
        self.descriptions: list[Any] = []  # of each node, without those numbers and the tensors' sizes
        position = {id(node.value): index for index, node in enumerate(self.graph.nodes)}
        for node in self.graph.nodes:
            self.descriptions.append(self._describe(node, position))
        optimizers = [[[self.index.get(id(p)) for p in g["params"]] for g in o.param_groups] for o in member.optimizers]
        self.structure = self.descriptions, optimizers
        self.floats = [place.value for place in self.number_places if isinstance(place.value, float)]
        self.integers = [place.value for place in self.number_places if isinstance(place.value, int)]
        self.shapes = [tensor.shape for tensor in self.tensors]

    def _describe(self, node: Node, position: dict[int, int]) -> Any:
        value, contents = node.value, node.contents
        if contents is None:
            return value if isinstance(value, DataSpec) else id(value)
        if isinstance(value, RemovableHandle | weakref.ref):  # torch numbers hooks across all members
            return node.kind
        # A parametrized module has a class of its own, which does the same for every member.
        described: list[Any] = [node.kind.__bases__ if node.kind.__name__.startswith("Parametrized") else node.kind]
        described += [value.__code__] if node.kind is FunctionType else []
        described += [value.dtype, value.ndim, value.device, value.layout] if isinstance(value, Tensor) else []
        described += [] if contents.state is None else [_comparable(contents.state, value)]
        for label, child in contents.children():
            tensor = child() if type(child) is weakref.ref else child
            if isinstance(tensor, Tensor):
                place = _place(node, label, child)
                self.tensor_places += [(place, self.index[id(tensor)])] if place else []
                described += label, position[id(tensor)], place is None and id(tensor)
            elif not is_atom(child):
                described += label, position[id(child)]
            elif type(child) in _NUMBERS and (place := _place(node, label, child)):
                self.number_places.append(place)
                described += label, isinstance(child, float)
            elif not (node.kind is OrderedDict and type(child) is int):  # a hook's number
                described += label, type(child), child
        return described

    def name_of(self, index: int) -> str:
        return readable(self.graph.by_id[id(self.tensors[index])].path)

    def difference(self, other: "Layout") -> str:
        """Names the first thing in which two members differ."""
        for node, first, second in zip(self.graph.nodes, self.descriptions, other.descriptions, strict=False):
            if first != second:
                return readable(node.path)
        pairs = zip(self.number_places, other.number_places, strict=False)
        return next((first.name for first, second in pairs if first.value != second.value), "a parameter")

    def check_stackable(self, others: list[Any]) -> None:
        """`others` are the member's objects outside its network."""
        if self.graph.of_type(Optimizer):
            raise Unstackable("its model or loss holds an optimizer")
        if any(tensor.is_complex() and tensor.requires_grad for tensor in self.tensors):
            raise Unstackable("it has complex weights")  # the stack's optimizers take each value as real
        if any(tensor._post_accumulate_grad_hooks for tensor in self.tensors):
            raise Unstackable("a parameter has a hook that runs after its gradient is accumulated")
        # A stack moves each tensor, and another that looks at the same memory would be left behind.
        viewers = {id(value): value for value in (*self.graph.of_type(Tensor | np.ndarray), *others)}
        spans = sorted((*span, key) for key, value in viewers.items() if (span := _span(value)))
        for (_, end, first), (start, _, second) in pairwise(spans):
            if start < end and (key := next((key for key in (second, first) if key in self.index), None)):
                raise Unstackable(f"`{self.name_of(self.index[key])}` shares its memory with another tensor")

    @contextmanager
    def holding(self, tensors: dict[int, Tensor], numbers: dict[int, Any]) -> Iterator[dict[int, Tensor]]:
        """Put other tensors and numbers in their places. At the end, the dict has the tensors that were assigned."""
        swaps = [
            (place, weakref.ref(tensors[index]) if type(place.value) is weakref.ref else tensors[index], index)
            for place, index in self.tensor_places
            if index in tensors
        ]
        swaps += [(self.number_places[position], number, -1) for position, number in numbers.items()]
        for place, held, _ in swaps:
            place.table[place.key] = held
        assigned: dict[int, Tensor] = {}
        try:
            yield assigned
            for place, held, index in swaps:
                if (new := place.table[place.key]) is not held:
                    is_alike = index >= 0 and isinstance(new, Tensor) and type(new) is Tensor and _fits(new, held)
                    is_alone = sum(other == index for _, _, other in swaps) == 1
                    if not is_alike or not is_alone or any(new is t for t in (*tensors.values(), *assigned.values())):
                        raise Unstackable(f"it assigns `{place.name}` anew as it trains")
                    assigned[index] = new
        finally:
            for place, _, _ in swaps:
                place.table[place.key] = place.value


def _fits(new: Tensor, old: Any) -> bool:
    return type(old) is Tensor and (new.shape, new.dtype) == (old.shape, old.dtype)


def _place(node: Node, label: str | int, child: Any) -> Place | None:
    """None where nothing else can be put, as in a tuple."""
    owner = node.value
    if isinstance(label, str):
        return Place(vars(owner), label, child, node, label) if label in getattr(owner, "__dict__", ()) else None
    if isinstance(owner, dict):
        return Place(owner, node.contents.items[label - 1], child, node, label) if label % 2 else None  # type: ignore[union-attr]
    if isinstance(owner, list):
        return Place(owner, label, child, node, label)
    if isinstance(owner, CellType):
        return Place(_Closure(owner), 0, child, node, label)
    if node.parent and node.parent.kind is FunctionType and node.label == 0:
        return Place(_Closure(node.parent.value), label, child, node, label)
    return None


def _comparable(state: Any, owner: Any) -> Any:
    if state is UNKNOWN_POSITION:
        return id(owner)
    if isinstance(state, dict):
        return [(key, _comparable(value, owner)) for key, value in state.items()]
    return (state.shape, state.tobytes()) if isinstance(state, np.ndarray) else state


def _span(value: Tensor | np.ndarray) -> tuple[int, int] | None:
    """The addresses of its first byte, and past its last."""
    if isinstance(value, np.ndarray):
        return np.lib.array_utils.byte_bounds(value) if value.size else None
    if not value.numel():
        return None
    length = 1 + sum((size - 1) * stride for size, stride in zip(value.shape, value.stride(), strict=True))
    return value.data_ptr(), value.data_ptr() + length * value.element_size()
