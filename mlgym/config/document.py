"""Reads YAML into a located tree, and applies `extends` and `--set`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from mlgym.config.tree import MAX_DEPTH, MAX_VALUES, Map, Seq, located
from mlgym.core.errors import InputError
from mlgym.core.problems import Location, Problem, refuse

MAX_BYTES = 4_000_000

_TAG = "tag:yaml.org,2002:"
# YAML 1.2: `1e-3` is a number, and `no` and `2020-01-01` are words. Underscores may group thousands, and no more.
_WHOLE = r"([0-9]{1,3}(_[0-9]{3}){1,5}|[0-9]{1,18})"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": rf"[-+]?{_WHOLE}|0x[0-9a-fA-F]{{1,15}}|0o[0-7]{{1,20}}",
    "float": rf"[-+]?((({_WHOLE}|[0-9]+)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Composer(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        None: [(_TAG + name, re.compile(f"(?:{pattern})$")) for name, pattern in _SCALARS.items()]
    }
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(None, None, f"it nests more than {MAX_DEPTH} levels deep", self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Reader:
    """An alias gives the same object as its anchor, so an aliased sweep is one sweep."""

    def __init__(self, composer: _Composer, source: Path | str, problems: list[Problem]) -> None:
        self.composer, self.source, self.problems = composer, source, problems
        self.read: dict[yaml.Node, tuple[Any, int, int] | None] = {}

    def at(self, node: yaml.Node) -> Location:
        return Location(self.source, node.start_mark.line + 1 if isinstance(self.source, Path) else None)

    def value(self, node: yaml.Node) -> tuple[Any, int, int]:
        """The value, with its size and depth once aliases are written out."""
        if isinstance(node, yaml.ScalarNode):
            return self.scalar(node), 1, 0
        if node in self.read:
            if known := self.read[node]:
                return known
            raise refuse(self.at(node), "This anchor contains its own alias.")
        self.read[node] = None
        is_list = isinstance(node, yaml.SequenceNode)
        if node.tag != _TAG + ("seq" if is_list else "map"):
            raise refuse(self.at(node), f"The YAML tag {node.tag} is not supported.")
        pairs = [(item, item) for item in node.value] if is_list else node.value
        children = [self.value(item) for _, item in pairs]
        size = 1 + sum(size for _, size, _ in children)
        depth = 1 + max((depth for _, _, depth in children), default=0)
        if size > MAX_VALUES or depth > MAX_DEPTH:
            raise refuse(self.at(node), f"Aliases grow this past {MAX_VALUES:,} values or {MAX_DEPTH} levels.")
        entries = [(key, child[0], self.at(key)) for (key, _), child in zip(pairs, children, strict=True)]
        value = Seq(self.at(node), entries) if is_list else self.mapping(node, entries)
        known = self.read[node] = (value, size, depth)
        return known

    def mapping(self, node: yaml.Node, entries: list[tuple[yaml.Node, Any, Location]]) -> Map:
        merged, written = [], Map(self.at(node))
        for key_node, value, at in entries:
            if key_node.tag == _TAG + "merge":
                for other in reversed(value) if isinstance(value, Seq) else [value]:
                    if not isinstance(other, Map):
                        raise refuse(at, "`<<` merges mappings only.")
                    merged += other.entries()
            elif not isinstance(key_node, yaml.ScalarNode):
                raise refuse(at, "A key must be a word or a number. Is a colon or a comma missing?")
            elif (key := self.scalar(key_node)) in written:
                self.problems.append(
                    Problem(at, f"'{key}' is repeated; it is first set at {written.where[key]}. Keep one.")
                )
            else:
                written.put(key, value, at)
        return Map(written.at, merged + written.entries())

    def scalar(self, node: yaml.ScalarNode) -> Any:
        try:
            if node.tag == _TAG + "int":
                base = {"0x": 16, "0o": 8}.get(node.value[:2], 10)  # YAML 1.1 would read 010 as eight
                return int(node.value, base)
            if node.tag.removeprefix(_TAG) in ("null", "bool", "float", "str"):
                return self.composer.construct_object(node)
        except (ValueError, KeyError):
            raise refuse(self.at(node), f"Cannot read '{node.value}' as {node.tag.removeprefix(_TAG)}.") from None
        raise refuse(self.at(node), f"The YAML tag {node.tag} is not supported.")


def parse(text: str | bytes, source: Path | str, problems: list[Problem]) -> Any:
    try:
        composer = _Composer(text)
        node = composer.get_single_node()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark and isinstance(source, Path) else None
        cause = ", ".join(filter(None, [error.context, error.problem]))
        unseen = "\xa0" in (text if isinstance(text, str) else text.decode(errors="ignore"))
        hint = " It has no-break spaces, as text from a web page does. Replace them with plain ones." * unseen
        raise refuse(Location(source, line), f"Cannot read this YAML: {cause}.{hint}") from None
    except yaml.YAMLError:
        raise refuse(Location(source), "This is not UTF-8 text. Save the config as UTF-8.") from None
    return _Reader(composer, source, problems).value(node)[0] if node else None


def read_file(path: Path, problems: list[Problem], extended_by: tuple[Path, ...] = ()) -> Map:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    if len(text) > MAX_BYTES:
        raise refuse(Location(path), f"A config may have {MAX_BYTES:,} bytes at most.")
    root = parse(text, path, problems)
    if not isinstance(root, Map):
        raise refuse(Location(path, 1), "A config is a mapping with keys such as `data`, `model` and `epochs`.")
    return extended(root, path.parent, problems, (*extended_by, path.resolve()))


def extended(root: Map, folder: Path, problems: list[Problem], chain: tuple[Path, ...] = ()) -> Map:
    """A config on top of the files that it `extends`. Its top-level keys replace theirs; `components` are pooled."""
    at, names = root.where.get("extends", root.at), root.pop("extends", None) or []
    combined = Map(root.at)
    for name in names if isinstance(names, list) else [names]:
        parent = folder / str(name)
        if not parent.is_file():
            raise refuse(at, f"There is no file {parent} to extend.")
        if parent.resolve() in chain or len(chain) > 5:
            raise refuse(at, f"Extending {parent} makes a cycle, or a chain of more than five files.")
        _overlay(combined, read_file(parent, problems, chain))
    _overlay(combined, root)
    return combined


def _overlay(below: Map, above: Map) -> None:
    for key, value, at in above.entries():
        if key == "components" and isinstance(value, Map) and isinstance(below.get(key), Map):
            value = Map(value.at, below[key].entries() + value.entries())
        below.put(key, value, at)


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        path, _, text = map(str.strip, assignment.partition("="))
        if not path or not text:  # an unset shell variable would otherwise ask for the default
            raise InputError(f"--set takes KEY=VALUE, such as optimizer.lr=1e-3, not '{assignment}'.")
        problems: list[Problem] = []
        overrides.pop(path, None)  # they apply in the order given
        overrides[path] = parse(text, f"--set {assignment}", problems)
        if problems:
            raise refuse(problems[0].at, problems[0].message)
    return overrides


def override(root: Map, overrides: Mapping[str, Any]) -> Map:
    for path, value in overrides.items():
        at = Location(f"--set {path}")
        if path.split(".")[0] == "extends":
            raise refuse(at, "`extends` is read before any value is set. Write it in the config.")
        root = _replaced(root, path.split("."), located(value, at), at)
    return root


def _replaced(tree: Any, path: list[str], value: Any, at: Location) -> Any:
    """A copy, since an alias may share the original with another place."""
    if not path:
        return value
    step, *rest = path
    if isinstance(tree, str):  # `optimizer: adam` is short for a node
        tree = Map(at, [("use", tree, at)])
    copy = type(tree)(tree.at, tree.entries()) if isinstance(tree, Map | Seq) else Map(at)
    key: Any = next((known for known in copy if str(known) == step), step)  # a mapping may have numbers as keys
    if isinstance(copy, Seq):
        if not step.isdecimal() or int(step) >= len(copy):
            raise refuse(at, f"'{step}' is no position in a list of {len(copy)}. Positions count from 0.")
        key = int(step)
    elif "sweep" in copy and step not in copy:
        raise refuse(at, f"'{step}' would be set on a sweep. Set the whole value instead.")
    old = copy[key] if isinstance(copy, Seq) else copy.get(key)
    copy.put(key, _replaced(old, rest, value, at), copy.where.get(key, at) if rest else at)
    return copy
