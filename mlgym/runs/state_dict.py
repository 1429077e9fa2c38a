"""Cuts one job's `state_dict` out of its stack's file, byte for byte, and without torch or the user's code."""

import json
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import orjson

from mlgym.core.errors import InputError

PREFIX = "predictor.model."
Stored = tuple[dict[str, Any], memoryview]
"""A safetensors header and the bytes after it, or one tensor's entry and its bytes."""


def state_dict_file(read: Callable[[str], bytes], key: str, job: str) -> bytes:
    """As safetensors. `read` gives a file of the run by its key."""
    opened = cache(lambda key: _opened(read(key)))
    members = json.loads(opened(key)[0]["__metadata__"]["members"])  # which may hold NaN
    state = dict(members[job]["dict"])
    tensors = {}
    for path, outline in state["weights"]["dict"]:
        name = path.removeprefix(PREFIX)
        if name == path or name in state.get("not_in_state_dict", ()):
            continue
        match outline:
            case {"stored": [other, stored]}:
                tensors[name] = _tensor(opened(other), stored)
            case {"tensor": stored} if stored in opened(key)[0]:
                tensors[name] = _member(_tensor(opened(key), stored), list(members).index(job))
            case {"tensor": stored}:
                tensors[name] = _tensor(opened(key), f"{job}:{stored}")
            case _:
                raise InputError(f"safetensors holds only tensors, and '{name}' is none. `mlgym export` writes a .pt.")
    return _encoded(tensors)


def _opened(content: bytes) -> Stored:
    end = 8 + int.from_bytes(content[:8], "little")
    return orjson.loads(content[8:end]), memoryview(content)[end:]


def _tensor(file: Stored, name: str) -> Stored:
    header, content = file
    start, stop = header[name]["data_offsets"]
    return header[name], content[start:stop]


def _member(stacked: Stored, row: int) -> Stored:
    entry, content = stacked
    size = len(content) // entry["shape"][0]
    return entry | {"shape": entry["shape"][1:]}, content[row * size : (row + 1) * size]


def _encoded(tensors: dict[str, Stored]) -> bytes:
    """The widest types come first, so that each tensor is aligned."""
    header, parts, offset = {}, [], 0
    for name, (entry, content) in sorted(tensors.items(), key=lambda item: -_width(item[1])):
        header[name] = entry | {"data_offsets": [offset, offset + len(content)]}
        parts.append(content)
        offset += len(content)
    text = orjson.dumps(header)
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *parts])


def _width(tensor: Stored) -> int:
    entry, content = tensor
    return len(content) // max(1, math.prod(entry["shape"]))
