"""Turns an answer into a patch of the one that the client already has. `docs/board-api.md` describes patches."""

import secrets
import threading
from typing import Any

import numpy as np
import orjson

MOST_ANSWERS = 256
MOST_BYTES = 48 << 20  # as JSON; in memory they take several times that
ROW_KEYS = ("job", "key", "config", "id")


def encode(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


class Answers:
    """The last answer to each question that a page follows. Its content must not change afterwards."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Any, int]] = {}
        self._lock = threading.Lock()

    def give(self, content: Any, since: str) -> tuple[bytes, str, bool]:
        """The body, the name under which the content is kept, and whether the body is a patch of `since`."""
        with self._lock:
            before = self._kept.pop(since, None)
        body = encode(patch(before[0], content) if before else content)
        name, size = secrets.token_hex(8), max(len(body), before[1] if before else 0)
        with self._lock:
            self._kept[name] = content, size
            while len(self._kept) > MOST_ANSWERS or sum(size for _, size in self._kept.values()) > MOST_BYTES:
                del self._kept[next(iter(self._kept))]
        return body, name, before is not None


def patch(old: Any, new: Any) -> Any:
    """None where nothing has changed."""
    if isinstance(old, np.ndarray) or isinstance(new, np.ndarray):
        old, new = orjson.loads(encode([old, new]))
    if _equal(old, new):
        return None
    if isinstance(old, dict) and isinstance(new, dict) and list(old) == list(new):
        changes = {key: change for key in new if (change := patch(old[key], new[key])) is not None}
        return changes or None
    if isinstance(old, list) and isinstance(new, list) and old and new:
        return _list_patch(old, new)
    return [new]


def _equal(old: Any, new: Any) -> bool:
    try:
        return old is new or (type(old) is type(new) and old == new)
    except ValueError:  # arrays within them
        return False


def _list_patch(old: list[Any], new: list[Any]) -> Any:
    """Rows are matched by their key, so that a new order costs a number for each."""
    key = next((key for key in ROW_KEYS if all(isinstance(row, dict) and key in row for row in (*old, *new))), None)
    sources = unmoved = [index if index < len(old) else -1 for index in range(len(new))]
    if key:
        places = {row[key]: index for index, row in enumerate(old)}
        sources = [places.get(row[key], -1) for row in new]
    changes = {
        str(index): change
        for index, (source, item) in enumerate(zip(sources, new, strict=True))
        if (change := [item] if source < 0 else patch(old[source], item)) is not None
    }
    if not isinstance(new[0], dict | list) and 2 * len(changes) > len(new):
        return [new]
    return [len(new) if sources == unmoved else sources, changes]
