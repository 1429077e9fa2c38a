"""Undoes the compression that a web server applies for the transfer, and names in Content-Encoding."""

import gzip
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from datastack.archives import DAMAGED, MAX_BYTES, is_gzip
from datastack.errors import DatastackError
from datastack.resources import Resource

_BLOCK_BYTES = 1 << 20
_MAX_ENCODINGS = 4


def decode(file: BinaryIO, content_encoding: str, resource: Resource) -> None:
    """Replace the reply's body in `file` with the resource that it encodes."""
    names = [name.strip() for name in content_encoding.lower().split(",")]
    encodings = [name for name in names if name not in ("", "identity")]
    if len(encodings) > _MAX_ENCODINGS:
        raise DatastackError(f"the reply has more than {_MAX_ENCODINGS} content encodings")
    for encoding in reversed(encodings):
        # Some servers label a .gz file as gzip-encoded, although they send it as it is. It must then stay packed.
        if resource.checksum and resource.is_official(file):
            return
        with tempfile.TemporaryFile() as decoded:
            _write_decoded(file, encoding, decoded)
            must_be_gzip = not resource.checksum and resource.name.endswith((".gz", ".tgz"))
            if must_be_gzip and is_gzip(file) and not is_gzip(decoded):
                return
            decoded.seek(0)
            file.seek(0)
            file.truncate()
            shutil.copyfileobj(decoded, file, _BLOCK_BYTES)


def _write_decoded(file: BinaryIO, encoding: str, target: BinaryIO) -> None:
    decoders = {"gzip": _gzip_blocks, "x-gzip": _gzip_blocks, "deflate": _deflate_blocks}
    if encoding not in decoders:
        raise DatastackError(f"the reply has the content encoding {encoding!r}, and only gzip and deflate can be read")
    file.seek(0)
    try:
        for block in decoders[encoding](file):
            target.write(block)
            if target.tell() > MAX_BYTES:
                raise DatastackError(f"the reply unpacks to more than {MAX_BYTES:,} bytes")
    except DAMAGED as error:
        raise DatastackError(f"the reply is not the complete {encoding} data that it claims to be") from error


def _gzip_blocks(file: BinaryIO) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=file, mode="rb") as unpacked:
        while block := unpacked.read(_BLOCK_BYTES):
            yield block


def _deflate_blocks(file: BinaryIO) -> Iterator[bytes]:
    # The standard asks for zlib's two-byte header (RFC 1950), but some servers leave it out.
    header = int.from_bytes(file.read(2))
    has_header = header & 0x0F00 == 0x0800 and header % 31 == 0
    inflater = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    file.seek(0)
    while packed := file.read(16 << 10):  # unpacks to 17 MB at most
        yield inflater.decompress(packed)
    if not inflater.eof:
        raise EOFError
