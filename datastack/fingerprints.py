"""Hashes of content, for provenance and for cache keys."""

import os
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from datastack.distinct import distinct


def fingerprint_rows(chunks: Iterable[Any], labels: np.ndarray) -> str:
    """The same for the same rows, however they are cut into chunks."""
    digest, layout = _new_digest(), None
    for chunk in chunks:
        if not _is_numeric(chunk):
            for sample in chunk:
                _update(digest, sample)
            continue
        if layout != (chunk.dtype.str, chunk.shape[1:]):
            layout = (chunk.dtype.str, chunk.shape[1:])
            digest.update(repr(layout).encode())
        digest.update(np.ascontiguousarray(chunk))
    _update(digest, labels)
    return str(digest.hexdigest())


def fingerprint(*values: Any) -> str:
    """A hash of arrays, text, numbers, and lists and dicts of them."""
    digest = _new_digest()
    _update(digest, values)
    return str(digest.hexdigest())


def fingerprint_stream(stream: BinaryIO) -> str:
    digest = _new_digest()
    while block := stream.read(1 << 20):
        digest.update(block)
    return str(digest.hexdigest())


def fingerprint_folder(folder: str | os.PathLike[str]) -> str:
    """A hash of the names and content of all files in and below a folder."""
    files = {}
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        with path.open("rb") as file:
            files[path.relative_to(folder).as_posix()] = fingerprint_stream(file)
    return fingerprint(files)


def _new_digest() -> Any:
    import xxhash

    return xxhash.xxh3_128()


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def _spelled(texts: np.ndarray) -> str:
    """`repr(texts.tolist())`, from one `repr` of each distinct text."""
    if texts.ndim != 1:
        return repr(texts.tolist())
    present, positions = distinct(texts)
    spellings = np.array([repr(text) for text in present.tolist()], dtype=object)
    return f"[{', '.join(spellings[positions].tolist())}]"


def _update(digest: Any, value: Any) -> None:
    """Each value is prefixed with its type and size, so that different sequences cannot give the same bytes."""
    if isinstance(value, str):
        value = value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        digest.update(b"bytes %d " % len(value) + value)
    elif isinstance(value, Mapping):
        _update(digest, sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple):
        digest.update(b"list %d " % len(value))
        for item in value:
            _update(digest, item)
    elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        array = np.asarray(value)
        if _is_numeric(array):
            digest.update(f"{array.dtype.str} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array))
        elif array.dtype.kind == "U":  # the width of the type depends on rows that a view may have left out
            _update(digest, _spelled(array))
        else:
            _update(digest, array.tolist())
    else:
        _update(digest, pickle.dumps(value, protocol=5))
