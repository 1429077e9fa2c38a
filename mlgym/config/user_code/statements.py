"""A source file as its top-level statements, without comments, docstrings and layout.

A statement that does nothing but bind a name or register a component is optional: it matters only to code that uses it.
Whatever might do more is not.
"""

import ast
import re
import sys
from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property

_WITHOUT_EFFECT_ON_IMPORT = {
    *sys.stdlib_module_names,
    "datastack",
    "mlgym",
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
    "torch",
}
_CALLS_WITHOUT_EFFECT = {
    *("dataclass", "field", "Field", "cache", "lru_cache", "cached_property", "no_grad", "inference_mode"),
    *("property", "staticmethod", "classmethod", "abstractmethod", "float", "int", "dict", "tuple", "frozenset"),
}
_BASES_WITHOUT_EFFECT = ("nn", "torch", "mlgym", "datastack", "object", "NamedTuple", "Protocol", "BaseEstimator")


@dataclass(frozen=True)
class Statement:
    text: str
    mentions: frozenset[str]  # names, and the parts of strings such as "models.Net"
    attributes: frozenset[tuple[str, str]]  # each with the last name before it
    values: frozenset[str]  # the names and attributes that are used as a whole, and not only to get at an attribute
    binds: frozenset[str] | None  # names, and the key of a component; None if it is not optional
    aliases: dict[str, str]  # for an import: the last part of what each name stands for

    @cached_property
    def words(self) -> set[str]:
        return {*self.mentions, *(attribute for _, attribute in self.attributes)}


def read_statements(source: bytes) -> list[Statement]:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [part for part in node.body if not _is_text(part)] or [ast.Pass()]
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    return [_statement(part, classes) for node in tree.body if not isinstance(node, ast.Pass) for part in _split(node)]


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _split(node: ast.stmt) -> Iterator[ast.stmt]:
    """One import for each name."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        yield node
        return
    for alias in node.names:
        single = copy(node)
        single.names = [alias]
        yield single


def _statement(node: ast.stmt, classes: Collection[str]) -> Statement:
    parts = list(ast.walk(node))
    owners = {id(part.value) for part in parts if isinstance(part, ast.Attribute) and not part.attr.startswith("__")}
    mentions, attributes, values = set(), set(), set()
    aliases: dict[str, str] = {}
    for part in parts:
        if isinstance(part, ast.Name):
            mentions.add(part.id)
            values.update([] if id(part) in owners else [part.id])
        elif isinstance(part, ast.Attribute):
            attributes.add((getattr(part.value, "id", None) or getattr(part.value, "attr", ""), part.attr))
            values.update([] if id(part) in owners else [part.attr])
        elif isinstance(part, ast.ImportFrom):
            mentions.add(f"import {part.module}")
        elif isinstance(part, ast.alias):
            mentions.update([*part.name.split("."), f"import {part.name}"])
            steps = part.name.split(".")
            aliases |= {part.asname: steps[-1]} if part.asname else {step: step for step in steps}
        elif isinstance(part, ast.keyword) and part.arg in ("metaclass", "weights_only", "allow_pickle"):
            mentions.add(part.arg)
        elif isinstance(part, ast.FunctionDef) and part.name in ("__init_subclass__", "__getattr__"):
            mentions.add(part.name)
        elif isinstance(part, ast.Constant) and isinstance(part.value, str):
            mentions.update(words_in(part.value))
    binds = _bound_by(node, classes)
    return Statement(ast.unparse(node), frozenset(mentions), frozenset(attributes), frozenset(values), binds, aliases)


def words_in(text: str) -> list[str]:
    """What a string may name, as in "models.Net", "module:Net" or "loss/mine"."""
    if " " in text:
        return []
    return [text] if "/" in text else re.findall(r"(?<=[.:])\w+", text)


def _bound_by(node: ast.stmt, classes: Collection[str]) -> frozenset[str] | None:
    if isinstance(node, ast.Import | ast.ImportFrom):
        (alias,) = node.names
        module = alias.name if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
        is_optional = module.partition(".")[0] in _WITHOUT_EFFECT_ON_IMPORT and module != "__future__"
        return frozenset([alias.asname or alias.name.partition(".")[0]]) if is_optional and alias.name != "*" else None
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = [target.id for target in targets if isinstance(target, ast.Name) and not target.id.startswith("__")]
        return frozenset(names) if len(names) == len(targets) and _has_no_effect(node, classes) else None
    if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("__"):
        keys = [_registered_key(decorator) for decorator in node.decorator_list]
        plain = copy(node)
        plain.decorator_list = [decorator for decorator, key in zip(node.decorator_list, keys, strict=True) if not key]
        return frozenset([node.name, *filter(None, keys)]) if _has_no_effect(plain, classes) else None
    if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call) and (key := _registered_key(call.func)):
        return frozenset([key]) if all(_has_no_effect(argument, classes) for argument in call.args) else None
    return None


def _registered_key(node: ast.expr) -> str | None:
    """Of `register("model", "tiny")`. One that replaces a component may be used without being named."""
    if not isinstance(node, ast.Call) or ast.unparse(node.func) not in ("register", "mlgym.register"):
        return None
    texts = [argument.value for argument in node.args if isinstance(argument, ast.Constant)]
    is_plain = all(word.arg not in (None, "replace") and _has_no_effect(word.value, ()) for word in node.keywords)
    return "/".join(map(str, texts)) if len(texts) == len(node.args) == 2 and is_plain else None


def _has_no_effect(node: ast.AST, classes: Collection[str]) -> bool:
    """Whether running it, as the file is imported, only makes a value."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        for decorator in node.decorator_list:
            if not isinstance(decorator, ast.Call) and _last_name(decorator) not in _CALLS_WITHOUT_EFFECT:
                return False
    if isinstance(node, ast.FunctionDef | ast.Lambda):  # its body does not run yet
        heads = [node.args, *getattr(node, "decorator_list", ()), getattr(node, "returns", None)]
        return all(_has_no_effect(part, classes) for part in heads if part)
    if isinstance(node, ast.ClassDef):
        roots = [ast.unparse(base).partition(".")[0] for base in node.bases]
        if node.keywords or not all(root in (*_BASES_WITHOUT_EFFECT, *classes) for root in roots):
            return False
    elif isinstance(node, ast.stmt) and not isinstance(node, ast.Assign | ast.AnnAssign | ast.Pass):
        return False
    stores_elsewhere = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
    calls = isinstance(node, ast.Call) and _last_name(node.func) not in _CALLS_WITHOUT_EFFECT
    if stores_elsewhere or calls or isinstance(node, ast.NamedExpr | ast.Starred | ast.comprehension):
        return False
    return all(_has_no_effect(child, classes) for child in ast.iter_child_nodes(node))


def _last_name(node: ast.expr) -> str:
    return ast.unparse(node).rpartition(".")[2]
