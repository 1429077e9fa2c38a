"""Finds the raw files of a dataset: in a mirror, in the storage, or at last on the network."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from datastack.archives import unpack
from datastack.downloads import DownloadError, download, public_url
from datastack.errors import DatastackError
from datastack.fingerprints import fingerprint, fingerprint_stream
from datastack.resources import Resource
from datastack.storage.connector import StorageConnector


def is_offline() -> bool:
    """Whether DATASTACK_OFFLINE forbids downloads."""
    return os.environ.get("DATASTACK_OFFLINE", "0") not in ("", "0")


@dataclass(frozen=True)
class Retriever:
    dataset: str
    storage: StorageConnector

    def identity(self, resource: Resource) -> str:
        """Changes whenever the content does. With a checksum, it needs no file at hand."""
        if resource.checksum:
            return resource.checksum
        if resource.archive and not self._local_copy(resource):
            return f"{self.identity(resource.archive)}/{resource.name}"
        with self.open(resource) as stream:
            return fingerprint_stream(stream)

    @contextmanager
    def open(self, resource: Resource) -> Iterator[BinaryIO]:
        """The checked file, as a seekable stream."""
        with tempfile.TemporaryFile() as scratch:
            try:
                stream = self._find(resource, scratch)
            except OSError as error:
                place = error.filename or tempfile.gettempdir()
                raise DatastackError(f"Cannot get {resource.name}: {error.strerror} ({place}).") from error
            with stream:
                stream.seek(0)
                yield stream

    def _find(self, resource: Resource, scratch: BinaryIO) -> BinaryIO:
        if path := self._local_copy(resource):
            with path.open("rb") as file:
                if not (resource.is_official(file) or resource.is_repacked(file)):
                    raise DatastackError(
                        f"{path} is damaged or is another file: it has neither the checksum {resource.checksum} nor "
                        "the same content as the official file. Replace it or remove it."
                    )
            return path.open("rb")
        if resource.archive:
            return self._extract(resource, resource.archive, scratch)
        source_hash = fingerprint(resource.checksum or resource.urls)[:16]
        key = f"datasets/{self.dataset}/raw/{source_hash}/{resource.name}"
        if self.storage.has(key):
            stored = self.storage.get(key)
            if resource.is_official(stored):
                return stored
            stored.close()
        if not resource.urls:
            raise self._not_found(resource)
        if is_offline():
            raise self._not_found(resource, "DATASTACK_OFFLINE is set")
        try:
            download(resource, scratch)
        except DownloadError as error:
            raise self._not_found(resource, str(error)) from None
        # Only a whole, checked file reaches the storage, so several processes can do this without a lock.
        scratch.seek(0)
        self.storage.put(key, scratch)
        return scratch

    def _extract(self, resource: Resource, archive: Resource, scratch: BinaryIO) -> BinaryIO:
        with self.open(archive) as stream:
            for name, member in unpack(stream):
                if PurePosixPath(name).name == resource.name:
                    shutil.copyfileobj(member, scratch)
                    if resource.is_official(scratch):
                        return scratch
                    break
        raise DatastackError(f"{archive.name} does not hold the official {resource.name}.")

    def _local_copy(self, resource: Resource) -> Path | None:
        if resource.path:
            return resource.path
        paths = [Path(folder, resource.name) for folder in (*self._mirrors(), *resource.folders)]
        return next((path for path in paths if path.is_file()), None)

    def _mirrors(self) -> list[Path]:
        roots = os.environ.get("DATASTACK_MIRROR", "").split(os.pathsep)
        return [Path(root, self.dataset).expanduser() for root in roots if root]

    def _not_found(self, resource: Resource, download_failure: str = "") -> DatastackError:
        folders = self._mirrors()
        place = folders[0] if folders else f"DIR/{self.dataset}, and set DATASTACK_MIRROR=DIR"
        source = resource.page or next(map(public_url, resource.urls), None)
        why = f" and cannot be downloaded ({download_failure})" if download_failure else ""
        how = f"Get it from {source}, and put" if source else "Put"
        return DatastackError(f"The file {resource.name} of '{self.dataset}' is not here{why}. {how} it in {place}.")
