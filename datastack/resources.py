"""The raw files of a dataset: where each comes from, and how to recognise it."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

from datastack.archives import DAMAGED, decompressed, unpack
from datastack.errors import DatastackError


@dataclass(frozen=True)
class Resource:
    name: str  # the file's name in a mirror
    urls: tuple[str, ...] = ()  # tried in order
    checksum: str | None = None  # of the official file, as "sha256:…" or "md5:…"
    content: str | None = None  # its `content_checksum`, by which a repacked copy is accepted
    archive: "Resource | None" = None  # the archive to take it from, if it has no URL of its own
    folders: tuple[str | os.PathLike[str], ...] = ()  # where to look after the mirrors
    page: str | None = None  # where a person gets it, if no program can
    path: Path | None = None  # a file that the user named. Mirrors are then not searched

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], name: str | None = None) -> "Resource":
        return cls(name or Path(path).name, path=Path(path).expanduser().absolute())

    def is_official(self, stream: BinaryIO) -> bool:
        """Whether these are the official bytes. Without a checksum, any will do."""
        if self.checksum is None:
            return True
        algorithm, _, expected = self.checksum.lower().partition(":")
        if algorithm not in hashlib.algorithms_guaranteed:
            raise DatastackError(f"The checksum of {self.name} must start with its algorithm, as in 'sha256:…'.")
        stream.seek(0)
        return _digest(stream, algorithm) == expected

    def is_repacked(self, stream: BinaryIO) -> bool:
        try:
            return self.content is not None and content_checksum(stream, self.name) == self.content
        except (DatastackError, *DAMAGED):
            return False


def content_checksum(stream: BinaryIO, name: str) -> str:
    """A checksum that survives repacking: of a gzip file's content, or of an archive's names and files.

    Within an archive, the order of files and carriage returns do not count.
    """
    if not name.endswith((".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")):
        return _digest(decompressed(stream), "sha256")
    lines = []
    for member_name, member in unpack(stream):
        digest = hashlib.sha256()
        while block := member.read(1 << 20):
            digest.update(block.replace(b"\r", b""))
        lines.append(f"{member_name} {digest.hexdigest()}\n")
    return hashlib.sha256("".join(sorted(lines)).encode(errors="surrogateescape")).hexdigest()


def _digest(stream: BinaryIO, algorithm: str) -> str:
    return hashlib.file_digest(cast(Any, stream), lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
