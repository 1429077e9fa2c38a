"""Python values as tensors and plain data, and back.

An object of a graph is written as its path, and a new one as its class's name and its contents.
`docs/run-folder.md` has the format.
"""

import random
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from pathlib import Path
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.utils.hooks import RemovableHandle

from mlgym.backends import estimator_files
from mlgym.backends.torch.state.contents import (
    MODULE_TABLES,
    Contents,
    access,
    write,
)
from mlgym.backends.torch.state.graph import Graph, Node, readable
from mlgym.backends.torch.state.names import code_name, find, find_code, name_of
from mlgym.core.errors import InputError
from mlgym.core.extras import missing_packages

LEFT_OUT = {"left_out": None}  # what a file holds in place of an `Unstorable`
_GENERATORS: dict[str, Any] = {
    "torch": (torch.Generator, torch.Generator),
    "numpy": (np.random.Generator, np.random.default_rng),
    "legacy": (np.random.RandomState, np.random.RandomState),
    "python": (random.Random, random.Random),
}
_VALUES: dict[str, tuple[Any, Any, Any]] = {  # the type, how to write one, and how to read it
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "complex": (complex, str, complex),
    "fraction": (Fraction, str, Fraction),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "timedelta": (
        timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: timedelta(*parts),
    ),
    "path": (Path, str, Path),
    "size": (torch.Size, list, torch.Size),
    "device": (torch.device, str, torch.device),
    "dtype": (torch.dtype, str, {str(t): t for t in vars(torch).values() if isinstance(t, torch.dtype)}.get),
    "numpy_type": (np.dtype, str, np.dtype),
    "range": (range, lambda span: [span.start, span.stop, span.step], lambda ends: range(*ends)),
    "slice": (slice, lambda span: [span.start, span.stop, span.step], lambda ends: slice(*ends)),
}


@dataclass(frozen=True, eq=False)
class Unstorable:
    """Stands for a value that no file can hold. Within this process it can still be put back."""

    path: str
    value: Any
    reason: str
    has_changed: bool = True  # False for an iterator that may never have been used

    def __str__(self) -> str:
        return f"`{readable(self.path)}` holds {self.reason}"


class _Refused(Exception):
    pass


def written(graph: Graph, value: Any, path: str) -> Any:
    """Any value as tensors and plain data, which `read_back` takes."""
    return Writer(graph).whole(value, path)


def read_back(graph: Graph, value: Any, device: torch.device | None) -> Any:
    return Reader({node.path: node for node in graph.nodes}, device).read(value)


def unstorable_in(value: Any) -> list[Unstorable]:
    if isinstance(value, dict | list):
        return [
            found for item in (value.values() if isinstance(value, dict) else value) for found in unstorable_in(item)
        ]
    return [value] if isinstance(value, Unstorable) else []


def without_unstorable(value: Any) -> Any:
    """As a file would give it back."""
    if isinstance(value, dict):
        return {key: without_unstorable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_unstorable, value))
    return LEFT_OUT if isinstance(value, Unstorable) else value


class Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.new: dict[int, tuple[int, Any]] = {}  # held, so that no id comes twice

    def whole(self, value: Any, path: str) -> Any:
        known = dict(self.new)
        try:
            return self.write(value)
        except (_Refused, RecursionError) as refusal:
            self.new = known
            return Unstorable(path, value, str(refusal))

    def class_of(self, node: Node) -> Any:
        if parametrize.is_parametrized(node.value) and type(node.value).__bases__ == (node.kind,):
            return {"parametrized": None}
        return self.whole(type(node.value), node.child_path("__class__"))

    def write(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return {"enum": [self.write(type(value)), value.name]}
        if isinstance(value, np.generic):
            return {"scalar": self.write(np.asarray(value))}
        if value is None or isinstance(value, str | int | float):
            return value
        for tag, (kind, as_plain, _) in _VALUES.items():
            if isinstance(value, kind):
                return {tag: as_plain(value)}
        if node := self.graph.by_id.get(id(value)):
            return {"at": node.path}
        if id(value) in self.new:
            return {"again": self.new[id(value)][0]}
        if isinstance(value, type | FunctionType | BuiltinFunctionType) and (name := name_of(value)):
            return {"name": name}
        if isinstance(value, tuple | frozenset):
            return {"frozen": [self.write(type(value)), list(map(self.write, value))]}
        if isinstance(value, MethodType):
            return {"method": [self.write(value.__self__), value.__name__]}
        if isinstance(value, RemovableHandle):
            tables = [table() for table in (value.hooks_dict_ref, *value.extra_dict_ref)]
            return {"handle": [value.id, [self._table(table) for table in tables if table is not None]]}
        if isinstance(value, partial):
            return {"partial": list(map(self.write, (value.func, value.args, value.keywords)))}
        if isinstance(value, FunctionType) and find_code(name := code_name(value.__code__)):
            parts = (value.__defaults__, value.__kwdefaults__, value.__closure__)
            return {"function": [name, *map(self.write, parts)]}
        number = len(self.new)
        self.new[id(value)] = number, value
        try:
            return {"new": {"number": number} | self._new(value)}
        except _Refused:
            if not estimator_files.is_for_skops(value):
                raise
        for inner in list(self.new)[number + 1 :]:  # they are not written after all
            del self.new[inner]
        if message := missing_packages(f"a {type(value).__name__}, which", ["skops"]):
            raise _Refused(message)
        return {"new": {"number": number, "skops": estimator_files.dumps(value)}}

    def _table(self, table: Any) -> Any:
        """An empty table of hooks is no node of the graph, and is found by way of its module."""
        for node in () if table else self.graph.nodes:
            for name in MODULE_TABLES if isinstance(node.value, nn.Module) else ():
                if vars(node.value).get(name) is table:
                    return {"table": [node.path, name]}
        return self.write(table)

    def _new(self, value: Any) -> dict[str, Any]:
        kind, read = type(value), access(type(value)).read
        if isinstance(value, np.ndarray) and (value.dtype.kind in "biufU" or value.dtype == object):
            values = value.copy() if value.dtype.kind in "if" else self.write(value.ravel().tolist())
            return {"array": [values, str(value.dtype), list(value.shape)]}
        generator = next((name for name, (known, _) in _GENERATORS.items() if kind is known), None)
        if read and generator:
            return {"generator": generator, "state": self.write(read(value).state)}
        if kind in (Tensor, nn.Parameter) and value.layout == torch.strided:
            made: dict[str, Any] = {"tensor": value, "parameter": kind is nn.Parameter}
        elif kind is CellType:
            made = {"cell": None}
        elif read and not isinstance(value, type) and (name := name_of(kind)):
            made = {"class": name} | ({"maxlen": value.maxlen} if isinstance(value, deque) else {})
            if hasattr(kind, "__setstate__") and not isinstance(value, nn.Module):
                if kind.__reduce__ is not object.__reduce__:
                    raise _Refused(f"a {kind.__name__}, which is compiled code")
                return made | {"pickled_state": self.write(value.__getstate__())}
        else:
            raise _Refused(
                f"the class {value.__name__}" if isinstance(value, type) else f"an object of type {kind.__name__}"
            )
        assert read
        contents = read(value)
        attributes = {name: self.write(item) for name, item in contents.attributes.items()}
        made |= {"training": value.training} if isinstance(value, nn.Module) else {}
        return made | {"attributes": attributes, "items": list(map(self.write, contents.items))}


@dataclass
class Reader:
    nodes: dict[str, Node]
    device: torch.device | None
    new: dict[int, Any] = field(default_factory=dict)

    def read(self, written: Any) -> Any:
        if isinstance(written, Unstorable):
            return written.value
        if not isinstance(written, dict):
            return written
        ((tag, body),) = written.items()
        match tag:
            case "at":
                return self.node(body).value
            case "again":
                return self.new[body]
            case "name":
                return _found(find(body), body)
            case "enum":
                return self.read(body[0])[body[1]]
            case "scalar":
                return self.read(body)[()]
            case "frozen":
                kind = self.read(body[0])
                return (tuple if issubclass(kind, tuple) else frozenset).__new__(kind, map(self.read, body[1]))
            case "method":
                owner = self.read(body[0])
                return MethodType(getattr(type(owner), body[1]), owner)
            case "table":
                return vars(self.node(body[0]).value)[body[1]]
            case "handle":
                first, *others = [*map(self.read, body[1])] or [OrderedDict()]
                handle = RemovableHandle(first, extra_dict=others)
                handle.id = body[0]
                return handle
            case "partial":
                function, arguments, keywords = map(self.read, body)
                return partial(function, *arguments, **keywords)
            case "function":
                code, scope = _found(find_code(body[0]), body[0].partition("#")[0])
                defaults, keyword_defaults, cells = map(self.read, body[1:])
                function = FunctionType(code, scope, None, defaults, cells)
                function.__kwdefaults__ = keyword_defaults
                return function
            case "new":
                return self._new(body)
        return _VALUES[tag][2](body)

    def node(self, path: str) -> Node:
        return _found(self.nodes.get(path), readable(path))

    def _new(self, body: dict[str, Any]) -> Any:
        value = self.new[body["number"]] = self._blank(body)
        if "pickled_state" in body:
            value.__setstate__(self.read(body["pickled_state"]))
        elif "array" not in body and "skops" not in body:
            attributes = {name: self.read(item) for name, item in body.get("attributes", {}).items()}
            write(
                value, Contents(attributes, list(map(self.read, body.get("items", []))), self.read(body.get("state")))
            )
            keep_hooks_apart(value)
        return value

    def _blank(self, body: dict[str, Any]) -> Any:
        if "array" in body:
            values, dtype, shape = body["array"]
            return np.array(self.read(values), dtype).reshape(shape)
        if "skops" in body:
            return estimator_files.loads(body["skops"])
        if "generator" in body:
            return _GENERATORS[body["generator"]][1]()
        if "tensor" in body:
            tensor = body["tensor"].detach().to(self.device, copy=True)
            return nn.Parameter(tensor, requires_grad=False) if body["parameter"] else tensor
        if "cell" in body:
            return CellType()
        kind = _found(find(body["class"]), body["class"])
        value = kind.__new__(kind)
        if isinstance(value, nn.Module):
            nn.Module.__init__(value)
            value.training = body["training"]
        elif isinstance(value, deque):
            deque.__init__(value, maxlen=body["maxlen"])
        return value


def _found(value: Any, name: str) -> Any:
    if value is None:
        raise InputError(f"The stored state refers to `{name}`, which the code no longer has.")
    return value


def keep_hooks_apart(table: Any) -> None:
    """torch numbers hooks from zero in each process, so the next hook could overwrite a restored one."""
    if isinstance(table, dict):
        numbers = [key + 1 for key, value in table.items() if type(key) is int and callable(value)]
        RemovableHandle.next_id = max([RemovableHandle.next_id, *numbers])
