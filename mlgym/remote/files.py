"""What travels between a run folder and a board: the log's bytes, and the files that its events name."""

import hashlib
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mlgym.core.errors import InputError
from mlgym.runs.log import LOG_NAME

CHUNK = 1 << 20
_KEY = re.compile(r"(weights|predictions|checkpoints|frozen)/.+\.safetensors|logs/[0-9a-f]{16}\.\w+|code/.+/.+")


def file_path(folder: Path, key: str) -> Path:
    """Where a run keeps a file. Keys come from other machines, so any that leads elsewhere is refused."""
    parts = key.split("/")
    if _KEY.fullmatch(key) and key.isprintable() and all(part not in ("", ".", "..") for part in parts):
        path = folder / key
        if max(len(part.encode()) for part in parts) <= 255 and path.resolve().is_relative_to(folder.resolve()):
            return path
    raise InputError(f"{key!r} is not the name of a file in a run folder.")


def stored_keys(folder: Path) -> list[str]:
    keys = (path.relative_to(folder).as_posix() for path in folder.glob("*/**/*") if not path.is_symlink())
    return sorted(key for key in keys if _KEY.fullmatch(key) and (folder / key).is_file())


@contextmanager
def replacing(folder: Path, key: str) -> Iterator[BinaryIO]:
    """A file that takes its name only once it is whole."""
    path = file_path(folder, key)
    partial = folder / f".partial-{secrets.token_hex(8)}"
    try:
        with partial.open("xb") as file:
            yield file
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def log_chunks(folder: Path, size: int) -> Iterator[bytes]:
    """The log's first `size` bytes."""
    with (folder / LOG_NAME).open("rb") as log:
        while chunk := log.read(min(CHUNK, size)):
            size -= len(chunk)
            yield chunk


def log_digest(folder: Path, size: int) -> str:
    """Copies of a log are equal byte for byte, so this tells whether two of them share a history."""
    digest = hashlib.sha256()
    for chunk in log_chunks(folder, size):
        digest.update(chunk)
    return digest.hexdigest()


def read_lines(folder: Path, offset: int) -> list[bytes]:
    """About a megabyte of whole lines from a byte offset on."""
    with (folder / LOG_NAME).open("rb") as log:
        log.seek(offset)
        return [line for line in log.readlines(CHUNK) if line.endswith(b"\n")]
