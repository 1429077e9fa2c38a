"""What a function's bytecode says: its instructions, the variables that it reads, and what it imports."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


@dataclass(frozen=True)
class Access:
    """A global or closure variable, and the attributes and constant keys that follow it, as in `cfg.sizes["a"]`."""

    name: str
    steps: tuple[tuple[str, Any], ...]  # ("attribute", name) or ("key", constant)


@lru_cache(maxsize=4096)
def instructions(code: CodeType) -> list[tuple[str, Any]]:
    """Without lines, and without the choices that depend on what else the same notebook cell holds."""
    kept = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    offsets = [step.offset for step in kept]
    listed = []
    for step in kept:
        argument = sum(offset < step.argval for offset in offsets) if step.opcode in _JUMPS else step.argval
        if step.opname == "KW_NAMES":  # Python 3.11 does not look this one up
            argument = code.co_consts[step.arg or 0]
        listed.append(("LOAD_ATTR" if step.opname == "LOAD_METHOD" else step.opname, argument))
    return listed


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the comprehensions, functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def accesses(code: CodeType) -> Iterator[Access]:
    listed = instructions(code)
    for position, (operation, name) in enumerate(listed):
        if operation in _LOADS:
            yield Access(name, tuple(_steps(listed, position + 1)))


def _steps(listed: list[tuple[str, Any]], position: int) -> Iterator[tuple[str, Any]]:
    while True:  # code never ends in a load
        operation, argument = listed[position]
        if operation == "LOAD_ATTR":
            yield "attribute", argument
            position += 1
        elif operation == "LOAD_CONST" and listed[position + 1][0] == "BINARY_SUBSCR":
            yield "key", argument
            position += 2
        else:
            return


def imports(code: CodeType) -> Iterator[str]:
    """The modules that `import` statements may name. A relative one starts with dots."""
    listed = instructions(code)
    for position, (operation, name) in enumerate(listed):
        if operation == "IMPORT_NAME":
            level, parts = listed[position - 2][1], listed[position - 1][1]
            module = "." * level + name
            yield module
            yield from (f"{module}.{part}" if name else module + part for part in parts or ())
