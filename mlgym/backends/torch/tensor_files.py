"""Stores the states of a stack's members in one safetensors file: tensors and plain data, never code.

The header's `members` entry holds each member's state as JSON, in which `{"tensor": NAME}` stands for a tensor. Where
every member has one of the same name and shape, they are stored as one, with the members along its first axis.
`{"stored": [KEY, NAME]}` stands for a tensor in another file, which holds frozen weights.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xxhash
from torch import Tensor

from datastack import MissingKey, StorageConnector
from mlgym.backends.torch.module_state import State
from mlgym.backends.torch.state.encoding import LEFT_OUT, Unstorable
from mlgym.core.errors import InputError
from mlgym.core.garbage import collector_paused


class DamagedFile(InputError):
    pass


@dataclass(frozen=True)
class Stored:
    """Stands for a tensor that a file of frozen weights has."""

    key: str
    name: str


_PLAIN = {type(None), bool, int, float, str}
OpenFile = Callable[[str], dict[str, Tensor]]


def key_of(folder: str, content: bytes, suffix: str = ".safetensors") -> str:
    """The name carries the checksum, so a file is never overwritten by other content, and damage shows."""
    return f"{folder}/{xxhash.xxh3_64_hexdigest(content)}{suffix}"


def store(storage: StorageConnector, folder: str, content: bytes, suffix: str = ".safetensors") -> str:
    key = key_of(folder, content, suffix)
    storage.put(key, content)
    return key


def save_members(storage: StorageConnector, folder: str, states: dict[str, State]) -> str:
    return store(storage, folder, encode_members(states))


def encode_members(states: dict[str, State]) -> bytes:
    found: dict[str, dict[str, Tensor]] = defaultdict(dict)
    with collector_paused():
        outlines = {job: _outline(state, "", job, found) for job, state in states.items()}
    tensors = {}
    for name, by_job in found.items():
        if len(by_job) == len(states) and len({(t.shape, t.dtype, t.device) for t in by_job.values()}) == 1:
            tensors[name] = torch.stack(list(by_job.values())).contiguous().cpu()
        else:
            tensors |= {f"{job}:{name}": tensor.contiguous().to("cpu", copy=True) for job, tensor in by_job.items()}
    return safetensors.torch.save(tensors, {"members": json.dumps(outlines, check_circular=False)})


def read_whole(storage: StorageConnector, key: str) -> bytes:
    try:
        with storage.get(key) as file:
            content = file.read()
    except MissingKey:
        raise DamagedFile(f"{key} is missing from {storage.url}.") from None
    if xxhash.xxh3_64_hexdigest(content) not in key:
        raise DamagedFile(f"{key} in {storage.url} is damaged.")
    return content


def load_tensors(storage: StorageConnector, key: str) -> dict[str, Tensor]:
    return safetensors.torch.load(read_whole(storage, key))


def load_members(
    storage: StorageConnector, key: str, jobs: set[str], open_frozen: OpenFile | None = None
) -> dict[str, State]:
    return decode_members(read_whole(storage, key), jobs, cache(open_frozen or partial(load_tensors, storage)))


@collector_paused()
def decode_members(content: bytes, jobs: set[str], open_frozen: OpenFile | None = None) -> dict[str, State]:
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    tensors = safetensors.torch.load(content)
    outlines = json.loads(header["__metadata__"]["members"])
    return {
        job: _filled(outline, tensors, job, row, open_frozen)
        for row, (job, outline) in enumerate(outlines.items())
        if job in jobs
    }


def _outline(value: Any, name: str, job: str, found: dict[str, dict[str, Tensor]]) -> Any:
    """Most items are plain, and are taken as they are, without a name or a call."""
    if isinstance(value, dict) and all(isinstance(key, (str, int, float)) for key in value):
        pairs = [
            [key, item if type(item) in _PLAIN else _outline(item, f"{name}/{key}".lstrip("/"), job, found)]
            for key, item in value.items()
        ]
        return {"dict": pairs}
    if isinstance(value, (list, tuple)):
        items = [
            item if type(item) in _PLAIN else _outline(item, f"{name}/{index}", job, found)
            for index, item in enumerate(value)
        ]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, (Tensor, np.ndarray)):
        while job in found[name]:  # the keys 1 and "1", say
            name += "'"
        found[name][job] = value.detach() if isinstance(value, Tensor) else torch.tensor(value)
        return {"tensor" if isinstance(value, Tensor) else "array": name}
    if isinstance(value, Unstorable):
        return _outline(LEFT_OUT, name, job, found)
    if isinstance(value, Stored):
        return {"stored": [value.key, value.name]}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (str, int, float)):
        return value
    raise InputError(f"Cannot store the {type(value).__name__} at '{name}': a state holds tensors and plain data only.")


def _filled(outline: Any, tensors: dict[str, Tensor], job: str, row: int, open_frozen: OpenFile | None) -> Any:
    if isinstance(outline, list):
        return [_filled(item, tensors, job, row, open_frozen) for item in outline]
    if not isinstance(outline, dict):
        return outline
    ((kind, content),) = outline.items()
    if kind == "dict":
        return {key: _filled(item, tensors, job, row, open_frozen) for key, item in content}
    if kind == "tuple":
        return tuple(_filled(content, tensors, job, row, open_frozen))
    if kind == "stored":
        assert open_frozen
        return open_frozen(content[0])[content[1]].clone()
    tensor = (tensors[content][row] if content in tensors else tensors[f"{job}:{content}"]).clone()
    return tensor if kind == "tensor" else tensor.numpy()
