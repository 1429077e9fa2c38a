"""Leaves jobs out of a stack's weights file. It copies bytes, and so needs no torch and changes no value."""

import json
from collections.abc import Collection
from typing import Any, BinaryIO


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Of a safetensors file, which is left at the start of its tensors."""
    return json.loads(file.read(int.from_bytes(file.read(8), "little")))


def members_in(header: dict[str, Any]) -> dict[str, Any]:
    return json.loads(header["__metadata__"]["members"])


def with_members(header: dict[str, Any], jobs: Collection[str]) -> tuple[bytes, list[tuple[int, int]]]:
    """The start of a file for these jobs alone, and the ranges of the old file's tensors that follow it."""
    members = members_in(header)
    rows = [row for row, job in enumerate(members) if job in jobs]
    kept: dict[str, Any] = {
        "__metadata__": {"members": json.dumps({job: members[job] for job in members if job in jobs})}
    }
    ranges: list[tuple[int, int]] = []
    size = 0
    tensors = {name: entry for name, entry in header.items() if name != "__metadata__"}
    for name, entry in sorted(tensors.items(), key=lambda item: item[1]["data_offsets"]):
        (start, end), owner, shape = entry["data_offsets"], name.partition(":")[0], entry["shape"]
        if owner not in members:  # one tensor for all, with the jobs along its first axis
            step, shape = (end - start) // len(members), [len(rows), *shape[1:]]
            parts = [(start + row * step, start + (row + 1) * step) for row in rows]
        elif owner in jobs:
            parts = [(start, end)]
        else:
            continue
        length = sum(end - start for start, end in parts)
        kept[name] = entry | {"shape": shape, "data_offsets": [size, size + length]}
        ranges += parts
        size += length
    text = json.dumps(kept, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text, ranges
