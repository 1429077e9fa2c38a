"""Goes through all that a component can reach in Python, and gives each variable on the way a digest."""

import importlib.util
import inspect
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from mlgym.config.user_code import bytecode
from mlgym.config.user_code.digests import Digester
from mlgym.config.user_code.sources import is_users_module
from mlgym.core.registry import Component, file_of

_LOOKUPS = {"globals", "eval", "exec", "__main__"}  # with these, code can reach a global that it does not name
_IMPORTERS = {"import_module", "__import__", "locate"}
_PLAIN = (type(None), bool, int, float, str, tuple, list, dict)
_MOST_ENTRIES = 100  # of a dict or an object whose entries are variables of their own

Place = tuple[str, int]
"""A variable's name, and the id of the namespace, class or closure cell that holds it."""


@dataclass(frozen=True)
class Variable:
    name: str
    owner: Any
    digest: str
    file: str | None  # of the module that it belongs to
    is_data: bool = False  # as opposed to a function, a class or a module

    @property
    def place(self) -> Place:
        return self.name, id(self.owner)


@dataclass(frozen=True)
class Assignment:
    """A plain global or class attribute."""

    module: str
    path: str  # from the module, such as `Net.width`
    value: Any


class Walk:
    """Each of the user's functions and classes is a variable too, so that a change has a name.

    Names leave out the module, which is `__main__` when a script is run and something else when it is imported.
    """

    def __init__(self, component: Component, not_walked: Collection[Path] = ()) -> None:
        """`not_walked` are files that count only if a global leads to them, and not for an import in a function."""
        self.variables: dict[str, Variable] = {}
        self.files: set[str] = set()  # of the user's modules on the way
        self.imported: set[str] = set()  # the files of those that functions import, if they are loaded
        self.imports_by_name = False
        self.caches: list[Any] = []  # `functools.lru_cache` wrappers
        self.assignments: dict[str, Assignment] = {}  # by the name of a variable that is, or is in, their value
        self._not_walked = not_walked
        self._digester = Digester(self._refer, self.caches.append)
        self._names: dict[Any, str] = {}
        self._taken: set[str] = set()
        self._pending: list[tuple[str, Any]] = []
        factory = component.factory
        self._add("the component", factory, (factory, component.traits), {"__file__": file_of(factory)})
        for name, definition in self._pending:  # grows on the way
            if isinstance(definition, FunctionType):
                self._walk_function(name, definition)
            elif isinstance(definition, ModuleType):
                self._walk_globals(vars(definition), lambda value: not isinstance(value, ModuleType))
            else:
                self._walk_class(name, definition)

    @property
    def texts(self) -> set[str]:
        """The strings and paths on the way, which may name files."""
        return self._digester.texts

    @property
    def definitions(self) -> set[str]:
        """The top-level names of the functions and classes on the way."""
        found = (definition for _, definition in self._pending if not isinstance(definition, ModuleType))
        return {definition.__qualname__.partition(".")[0] for definition in found}

    @cached_property
    def data_places(self) -> set[Place]:
        return {variable.place for variable in self.variables.values() if variable.is_data}

    def _name(self, wanted: str, key: Any) -> str:
        name, number = wanted, 1
        while name in self._taken:
            number += 1
            name = f"{wanted} #{number}"
        self._taken.add(name)
        self._names[key] = name
        return name

    def _add(
        self, name: str, owner: Any, value: Any, namespace: Mapping[str, Any], root: tuple[str, Any] | None = None
    ) -> None:
        """`root` is the name and the value of the global or class attribute through which the value was reached."""
        for part, content in _entries(name, value).items():
            if (part, id(owner)) in self._names:
                continue
            unique = self._name(part, (part, id(owner)))
            is_data = not (inspect.isroutine(content) or isinstance(content, type | ModuleType))
            digest = self._digester.digest(content)
            self.variables[unique] = Variable(part, owner, digest, namespace.get("__file__"), is_data)
            if root and _is_plain(root[1]):
                self.assignments[unique] = Assignment(namespace.get("__name__", ""), *root)

    def _refer(self, definition: Any) -> str:
        """Stands for one of the user's functions, classes or modules within a value."""
        if id(definition) not in self._names:
            kind = "class" if isinstance(definition, type) else "def"
            wanted = "module" if isinstance(definition, ModuleType) else f"{kind} {definition.__qualname__}"
            self._pending.append((self._name(wanted, id(definition)), definition))
        return self._names[id(definition)]

    def _note_file(self, namespace: Mapping[str, Any]) -> None:
        if file := namespace.get("__file__"):
            self.files.add(file)

    def _walk_class(self, name: str, cls: type) -> None:
        namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        self._note_file(namespace)
        bases = self._digester.digest((type(cls), cls.__bases__))
        self.variables[name] = Variable("class", cls, bases, namespace.get("__file__"))
        for attribute, value in list(vars(cls).items()):
            if _is_written_by_user(attribute, value):
                path = f"{cls.__qualname__}.{attribute}"
                self._add(path, cls, value, namespace, None if attribute.startswith("_") else (path, value))

    def _walk_function(self, name: str, function: FunctionType) -> None:
        namespace = function.__globals__
        self._note_file(namespace)
        definition = self._digester.digest((function.__code__, function.__defaults__, function.__kwdefaults__))
        self.variables[name] = Variable("def", function, definition, namespace.get("__file__"))
        for attribute, value in vars(function).items():
            self._add(f"{function.__qualname__}.{attribute}", function, value, namespace)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for code in bytecode.with_nested(function.__code__):
            for access in bytecode.accesses(code):
                if access.name in cells:
                    with suppress(ValueError):  # the variable is not set yet
                        self._follow(access, cells[access.name], cells[access.name].cell_contents, namespace)
                elif access.name in namespace:
                    self._follow(access, namespace, namespace[access.name], namespace)
            for module in bytecode.imports(code):
                self._walk_import(module, namespace)
            self.imports_by_name |= not _IMPORTERS.isdisjoint(code.co_names)
            if not _LOOKUPS.isdisjoint(access.name for access in bytecode.accesses(code)):
                self._walk_globals(namespace, _is_definition_or_plain)

    def _follow(self, access: bytecode.Access, owner: Any, value: Any, namespace: Mapping[str, Any]) -> None:
        """For `args.width` only the width counts, and not the rest of `args`."""
        name = access.name
        root = (name, value) if owner is namespace else None
        for kind, step in access.steps:
            if isinstance(value, ModuleType) and is_users_module(vars(value)):
                namespace = vars(value)
                self._note_file(namespace)
                root = (step, namespace[step]) if step in namespace else None
            if kind == "key" and type(value) is dict and step in value:
                name, value = f"{name}[{step!r}]", value[step]
            elif kind == "attribute" and _is_stored(value, step):
                name, value = f"{name}.{step}", vars(value)[step]
            else:
                break
        if value is sys.modules:
            self.imports_by_name = True
            self._walk_globals(namespace, _is_definition_or_plain)
        else:
            self._add(name, owner, value, namespace, root)

    def _walk_import(self, name: str, namespace: Mapping[str, Any]) -> None:
        with suppress(ImportError):
            module = sys.modules.get(importlib.util.resolve_name(name, namespace.get("__package__")))
            if module and is_users_module(vars(module)) and (file := vars(module).get("__file__")):
                self.imported.add(file)
                if Path(file).resolve() not in self._not_walked:
                    self._walk_globals(vars(module), _is_definition_or_plain)

    def _walk_globals(self, namespace: Mapping[str, Any], counts: Callable[[Any], bool]) -> None:
        self._note_file(namespace)
        is_notebook = "get_ipython" in namespace  # which keeps its history in In, Out and names such as _3
        for name, value in list(namespace.items()):
            is_history = is_notebook and (name in ("In", "Out") or name.startswith("_"))
            if not is_history and not name.startswith("__") and counts(value):
                self._add(name, namespace, value, namespace, (name, value))


def _is_written_by_user(attribute: str, value: Any) -> bool:
    """Python and libraries add entries to a class, some with addresses in them, and some only when they are needed."""
    if attribute in ("__module__", "__doc__", "__firstlineno__", "_abc_impl"):
        return False
    if attribute == "__pydantic_fields__" or not (attribute.startswith("__") and attribute.endswith("__")):
        return True
    return isinstance(value, FunctionType | classmethod | staticmethod | property | int | float | str)


def _is_definition_or_plain(value: Any) -> bool:
    """Where any global might be read, others are left out: a script's results would never be the same twice."""
    return _is_plain(value) or isinstance(value, FunctionType | type)


def _is_plain(value: Any) -> bool:
    return type(value) in _PLAIN or _is_record(value)


def _is_record(value: Any) -> bool:
    is_dataclass = hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__")
    return is_dataclass or type(value) in (Namespace, SimpleNamespace)


def _entries(name: str, value: Any) -> dict[str, Any]:
    """One entry may be a counter that training changes, and another a setting."""
    if _is_record(value) and len(vars(value)) <= _MOST_ENTRIES:
        attributes = {f"{name}.{key}": item for key, item in vars(value).items()}
        return {name: (type(value), list(attributes)), **attributes}
    if type(value) is dict and len(value) <= _MOST_ENTRIES and all(type(key) is str for key in value):
        return {name: (dict, list(value))} | {f"{name}[{key!r}]": item for key, item in value.items()}
    return {name: value}


def _is_stored(value: Any, attribute: str) -> bool:
    """Whether reading the attribute only gives what the object holds, and runs no code that might read more."""
    if isinstance(value, ModuleType):
        return attribute in vars(value) and (
            is_users_module(vars(value)) or (value is sys and attribute in ("argv", "modules"))
        )
    held = inspect.getattr_static(value, "__dict__", None) and not isinstance(value, type) and vars(value)
    return isinstance(held, dict) and attribute in held and inspect.getattr_static(value, attribute) is held[attribute]
