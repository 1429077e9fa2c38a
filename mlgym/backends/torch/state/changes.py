"""What has changed in a graph, as tensors and plain data. Applied to a graph that was built alike, it changes that."""

from typing import Any

import torch
from torch.nn.utils import parametrize

from mlgym.backends.torch.state.contents import (
    UNKNOWN_POSITION,
    Contents,
    access,
    identical,
    same,
)
from mlgym.backends.torch.state.encoding import LEFT_OUT, Reader, Unstorable, Writer, keep_hooks_apart
from mlgym.backends.torch.state.graph import Graph, Node, put_back

Changes = dict[str, dict[str, Any]]  # by the path of the object that has changed

_AS_BEFORE = {"as_before": None}


def changes_in(graph: Graph) -> Changes:
    """Its tensors are the objects' own, not copies."""
    writer, found = Writer(graph), {}
    for node, now in graph.differing():
        assert node.contents
        old = node.contents
        change: dict[str, Any] = {}
        attributes = {
            name: writer.whole(value, node.child_path(name))
            for name, value in now.attributes.items()
            if name not in old.attributes or not identical(old.attributes[name], value)
        }
        change |= {"attributes": attributes} if attributes else {}
        change |= {"removed": removed} if (removed := [n for n in old.attributes if n not in now.attributes]) else {}
        kept = list(map(identical, old.items, now.items))
        if len(old.items) != len(now.items) or not all(kept):
            present = Node(node.value, node.kind, node.parent, node.label, now)
            change["items"] = [
                _AS_BEFORE if kept[index : index + 1] == [True] else writer.whole(item, present.child_path(index))
                for index, item in enumerate(now.items)
            ]
        if not same(old.state, now.state) and not access(node.kind).write_state:
            change["state"] = _iterator(node, now)
        elif not same(old.state, now.state):
            change["state"] = writer.whole(now.state, node.path)
        if type(node.value) is not node.kind:
            change["class"] = writer.class_of(node)
        found[node.path] = change
    return found


def _iterator(node: Node, now: Contents) -> Unstorable:
    has_moved = now.state is not UNKNOWN_POSITION or getattr(node.value, "gi_suspended", False)
    return Unstorable(node.path, now.state, f"a {node.kind.__name__}, whose state cannot be stored", has_moved)


def apply_changes(graph: Graph, changes: Changes, device: torch.device | None = None) -> None:
    """Bring the graph's objects to what they were when it was made, plus these changes."""
    nodes = {node.path: node for node in graph.nodes} if changes else {}
    reader = Reader(nodes, device)
    changed = {reader.node(path): change for path, change in changes.items()}
    for node, _ in list(graph.differing()):
        if node not in changed and node.contents and node.contents.state is not UNKNOWN_POSITION:
            put_back(node, node.contents)
    for node, change in changed.items():
        put_back(node, _changed_contents(node, change, reader))
        keep_hooks_apart(node.value)
    for node, change in changed.items():  # last, since a parametrized module's class depends on its contents
        if change.get("class") == {"parametrized": None}:
            parametrize._inject_new_class(node.value)
            for name in node.value.parametrizations:
                parametrize._inject_property(node.value, name)
        elif "class" in change and change["class"] != LEFT_OUT:
            node.value.__class__ = reader.read(change["class"])


def _changed_contents(node: Node, change: dict[str, Any], reader: Reader) -> Contents:
    """A value that was left out of a file keeps what it has now, which `prepare` may have given it again."""
    old, now = node.contents, access(node.kind).read(node.value)  # type: ignore[misc]
    assert old
    attributes = {name: value for name, value in old.attributes.items() if name not in change.get("removed", ())}
    for name, written in change.get("attributes", {}).items():
        if written != LEFT_OUT:
            attributes[name] = reader.read(written)
        elif name in now.attributes:
            attributes[name] = now.attributes[name]
    items = old.items
    if LEFT_OUT in change.get("items", ()):
        items = now.items
    elif "items" in change:
        items = [old.items[i] if item == _AS_BEFORE else reader.read(item) for i, item in enumerate(change["items"])]
    state = change.get("state")
    if state is None or state == LEFT_OUT or isinstance(state, Unstorable):
        return Contents(attributes, items, old.state if state is None else None)
    return Contents(attributes, items, reader.read(state))
