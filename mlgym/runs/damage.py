"""Finds stored files that are missing or damaged. Each file's name is the checksum of its content."""

import re
import shlex
from pathlib import Path

import xxhash

from datastack import MissingKey, StorageConnector
from mlgym.core.errors import InputError

CHUNK = 1 << 20


def damage_of(storage: StorageConnector, key: str) -> str | None:
    """What is wrong with the file, or None if it is whole."""
    checksum = xxhash.xxh3_64()
    try:
        with storage.get(key) as file:
            while chunk := file.read(CHUNK):
                checksum.update(chunk)
    except MissingKey:
        return f"{key} is missing from {storage.url}."
    named = re.search(r"/([0-9a-f]{16})\.\w+$", key)
    return f"{key} in {storage.url} is damaged." if named and named[1] != checksum.hexdigest() else None


def require_whole(folder: Path, storage: StorageConnector, key: str) -> None:
    if damage := damage_of(storage, key):
        raise InputError(f"{damage} To make it again: mlgym resume {shlex.quote(str(folder))}") from None
