"""How configs, and the code of runs, differ."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mlgym.reports.cells import setting
from mlgym.reports.scores import Row

MOST_LINES = 2000


def differences(documents: Sequence[Mapping[str, Any]]) -> list[Row]:
    """Each dotted `path` that is not the same in all, with its `values` as text. None stands where one lacks it."""
    flat = [dict(_leaves(document, "")) for document in documents]
    paths = {path: None for leaves in flat for path in leaves}
    sections = {section: at for at, section in enumerate(dict.fromkeys(path.partition(".")[0] for path in paths))}
    rows: list[Row] = [
        {"path": path, "values": [leaves.get(path) for leaves in flat]}
        for path in sorted(paths, key=lambda path: sections[path.partition(".")[0]])
    ]
    return [row for row in rows if len(set(row["values"])) > 1]


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """A sweep or a list of plain values stays whole, and a list of one node is that node."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = value[0] if len(value) == 1 else dict(enumerate(value))
    if not isinstance(value, dict) or "sweep" in value:
        yield path, setting(value)
        return
    for key, item in value.items():
        yield from _leaves(item, f"{path}.{key}" if path else str(key))


def file_diff(before: str, after: str) -> list[str]:
    """The lines of a unified diff, without its heading."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
    more = [f"… and {len(lines) - MOST_LINES:,} more lines"] if len(lines) > MOST_LINES else []
    return lines[:MOST_LINES] + more
