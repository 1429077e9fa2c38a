"""Unpacks the archives that bring a user's files to a worker."""

import shutil
import tarfile
from pathlib import Path
from typing import BinaryIO


def extract(file: BinaryIO, folder: Path) -> None:
    """Plain files and folders only, and none outside `folder`. `extractall` can check that only from Python 3.11.4."""
    with tarfile.open(fileobj=file, mode="r|") as archive:
        for member in archive:
            path = (folder / member.name).resolve()
            if not path.is_relative_to(folder.resolve()) or not (member.isfile() or member.isdir()):
                raise tarfile.TarError(f"{member.name} is not a plain file or folder within the archive.")
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if content := archive.extractfile(member):
                with path.open("wb") as target:
                    shutil.copyfileobj(content, target)
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
