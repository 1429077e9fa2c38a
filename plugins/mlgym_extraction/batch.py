"""Reads many files, on all cores."""

import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import mlgym
from mlgym_extraction.reader import Reader
from mlgym_extraction.settings import Settings


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pdf_files(names: Sequence[str]) -> list[str]:
    """A folder stands for the PDFs in and under it."""
    files = []
    for name in names:
        if not Path(name).is_dir():
            files.append(name)
        elif inside := sorted(str(path) for path in Path(name).rglob("*.[pP][dD][fF]")):
            files += inside
        else:
            raise mlgym.InputError(f"The folder {name} holds no PDF.")
    return files


def check_fields(fields: Collection[str] | None, known: Collection[str]) -> None:
    if unknown := [name for name in fields or () if name not in known]:
        raise mlgym.InputError(f"There is no field '{unknown[0]}'. Choose from: {', '.join(sorted(known))}.")


def read_all(
    files: Sequence[str], settings: Settings, workers: int, fields: Collection[str] | None, blocks: bool
) -> Iterator[dict[str, Any]]:
    """A result for each file, in their order."""
    readers = [Reader(settings) for _ in range(min(workers, len(files)))]
    idle: SimpleQueue[Reader] = SimpleQueue()

    def read(file: str) -> dict[str, Any]:
        reader = idle.get()
        try:
            return {"file": file} | reader.read(file, fields, blocks)
        finally:
            idle.put(reader)

    pool = ThreadPoolExecutor(len(readers))
    try:
        for reader, known in zip(readers, pool.map(Reader.fields, readers), strict=True):
            check_fields(fields, known)
            idle.put(reader)
        yield from pool.map(read, files)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for reader in readers:
            reader.close()
