"""Which keys a component's `**kwargs` can take, as far as its source shows."""

import ast
import difflib
import inspect
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_NEAR = 0.8  # `widht` is near `width`, and `depth` is not


@dataclass(frozen=True)
class Keywords:
    inherited: frozenset[str] = frozenset()  # the parameters of the parent classes that they are passed on to
    open: bool = False  # whether they may take others too
    quoted: frozenset[str] = frozenset()  # the strings in the source, as in `kwargs.get("name")`

    def take(self, key: Any, unset: Iterable[str]) -> bool:
        """A key that is nearly one of the `unset` parameters is taken for a misspelling."""
        if key in self.inherited or not self.open:
            return key in self.inherited
        return key in self.quoted or not difflib.get_close_matches(str(key).lower(), unset, 1, _NEAR)


def read_keywords(factory: Any) -> Keywords:
    """For a class or function that has `**kwargs`."""
    if not inspect.isclass(factory) or factory.__init__ is object.__init__:
        return Keywords(open=True, quoted=frozenset(_quoted(_source(factory))))
    inherited, quoted, is_open = set(), set(), False
    for function in (vars(owner)["__init__"] for owner in factory.__mro__ if "__init__" in vars(owner)):
        # Both are declared with `**kwargs`, but take none.
        if getattr(function, "__qualname__", "") in ("Module.__init__", "object.__init__"):
            break
        parameters = list(inspect.signature(function).parameters.values())[1:]
        inherited |= {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if not (name := next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)):
            break
        source = _source(function)
        quoted |= _quoted(source)
        passed_on = any(_passes_on(part, name) for part in source)
        is_open |= not passed_on or sum(isinstance(part, ast.Name) and part.id == name for part in source) > 1
        if not passed_on:
            break
    return Keywords(frozenset(inherited), is_open, frozenset(quoted))


def _source(function: Any) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    except (OSError, TypeError, SyntaxError):
        return []


def _quoted(source: list[ast.AST]) -> set[str]:
    return {part.value for part in source if isinstance(part, ast.Constant) and isinstance(part.value, str)}


def _passes_on(part: ast.AST, name: str) -> bool:
    return (
        isinstance(part, ast.Call)
        and ast.unparse(part.func) == "super().__init__"
        and f"**{name}" in map(ast.unparse, part.keywords)
    )
