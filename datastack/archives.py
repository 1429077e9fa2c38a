"""Reads zip, tar and gzip files as streams. Nothing is extracted to disk, so no member can land outside a folder."""

import gzip
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

from datastack.errors import DatastackError

MAX_BYTES = 256 << 30
MAX_MEMBERS = 5_000_000
DAMAGED = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)
"""What reading a cut or corrupt archive raises."""


def unpack(
    archive: BinaryIO, max_bytes: int = MAX_BYTES, max_members: int = MAX_MEMBERS
) -> Iterator[tuple[str, BinaryIO]]:
    """The regular files of a zip or tar archive, as (name, stream). Read each before asking for the next.

    Links and devices are left out. A name that points outside the archive is refused.
    """
    total = 0
    try:
        for count, (name, size, open_member) in enumerate(_members(archive), 1):
            path = PurePosixPath(name.replace("\\", "/"))
            if path.is_absolute() or ".." in path.parts:
                raise DatastackError(f"The archive holds {name!r}, which points outside it.")
            total += size
            if total > max_bytes or count > max_members:
                raise DatastackError(f"The archive holds more than {max_bytes:,} bytes or {max_members:,} files.")
            with open_member() as member:
                yield path.as_posix(), member
    except DAMAGED as error:
        raise DatastackError("This is not a complete zip or tar archive.") from error


def decompressed(stream: BinaryIO) -> BinaryIO:
    """The content of a gzip stream, and any other stream as it is."""
    return cast(BinaryIO, gzip.GzipFile(fileobj=stream, mode="rb")) if is_gzip(stream) else stream


def is_gzip(stream: BinaryIO) -> bool:
    return _starts_with(stream, b"\x1f\x8b")


def _members(archive: BinaryIO) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    if _starts_with(archive, b"PK\x03\x04"):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                is_link = stat.S_ISLNK(entry.external_attr >> 16)  # the upper half holds the Unix file mode
                if not entry.is_dir() and not is_link:
                    yield entry.filename, entry.file_size, partial(zipped.open, entry)
    else:
        with tarfile.open(fileobj=archive) as tarred:
            for info in tarred:
                if info.isfile():
                    yield info.name, info.size, partial(tarred.extractfile, info)


def _starts_with(stream: BinaryIO, magic: bytes) -> bool:
    stream.seek(0)
    found = stream.read(len(magic))
    stream.seek(0)
    return found == magic
