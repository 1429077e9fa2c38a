"""The stored form of prepared data: a NumPy .npz file with a format number, and no pickle."""

import tempfile
from collections.abc import Callable
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from datastack.archives import DAMAGED
from datastack.errors import DatastackError, MissingKey, StorageError
from datastack.storage.connector import StorageConnector

FORMAT = 1
Arrays = dict[str, np.ndarray]
"""Arrays of numbers or strings. One of type object is a flat array of texts."""


def cached(storage: StorageConnector, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays stored under `key`, computed and stored first if they are missing or damaged."""
    key = f"{key}.v{FORMAT}.npz"
    try:
        with storage.get(key) as stream:
            return read_arrays(stream)
    except (MissingKey, ValueError, KeyError, RuntimeError, OSError, *DAMAGED):
        # Depending on the damaged byte, zipfile raises any of these. A StorageError is not damage, and passes through.
        pass
    arrays = compute()
    try:
        with tempfile.TemporaryFile() as file:
            write_arrays(file, arrays)
            file.seek(0)
            storage.put(key, file)
    except OSError as error:
        raise StorageError(f"Cannot write to {tempfile.gettempdir()}: {error.strerror}.") from error
    return arrays


def write_arrays(file: BinaryIO, arrays: Arrays) -> None:
    entries = {"format": np.array(FORMAT), "names": np.array(list(arrays), dtype=str)}
    for name, array in arrays.items():
        if array.dtype != object:
            entries[f"array/{name}"] = array
            continue
        if not all(isinstance(text, str) for text in array):
            raise DatastackError(f"Only numbers and text can be stored, but '{name}' holds other objects.")
        # Fixed-width strings would make every text as large as the longest.
        entries[f"text/{name}"] = np.frombuffer("".join(array).encode(errors="surrogatepass"), np.uint8)
        entries[f"ends/{name}"] = np.cumsum([len(text) for text in array], dtype=np.int64)
    np.savez(file, **entries)  # type: ignore[arg-type]


def read_arrays(stream: BinaryIO) -> Arrays:
    arrays = {}
    with np.load(stream, allow_pickle=False) as entries:
        if entries["format"] > FORMAT:
            raise DatastackError("This data was prepared by a later release of Datastack. Upgrade to read it.")
        # Entries have checksums but the zip's directory has none, so `names` says what must be there.
        for name in entries["names"].tolist():
            if f"array/{name}" in entries:
                arrays[name] = entries[f"array/{name}"]
            else:
                text = entries[f"text/{name}"].tobytes().decode(errors="surrogatepass")
                ends = entries[f"ends/{name}"].tolist()
                texts = [text[start:end] for start, end in pairwise([0, *ends])]
                arrays[name] = np.array(texts, dtype=object)
    return arrays
