"""Reads a large CSV file in pieces, side by side.

Arrow's own threads either search the whole file for quotes first, a quarter of the work, or assume that no cell holds
a line break and lose rows where one does. Here a cut inside a cell shows, since it leaves a line break in that cell.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa


def read_in_pieces(path: Path, size: int, read: Callable[[pa.NativeFile, bool], pa.Table]) -> pa.Table | None:
    """Joins what `read` gives for each piece and whether it is the first. None if the file has to be read whole."""

    def piece(start: int, end: int) -> pa.Table:
        rows = read(source.get_stream(start, end - start), start == 0)
        if has_line_breaks(rows):
            raise pa.ArrowInvalid
        return rows

    with pa.input_stream(str(path)) as source, ThreadPoolExecutor(pa.cpu_count()) as pool:
        if not source.seekable():  # compressed
            return None
        cuts = _cuts(path, size)
        try:
            return pa.concat_tables(pool.map(piece, cuts, cuts[1:]))
        except pa.ArrowInvalid:
            return None


def has_line_breaks(rows: pa.Table) -> bool:
    chunks = (chunk for column in rows.columns if column.type == pa.string() for chunk in column.chunks)
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in chunks)  # all cells at once
    return any(b"\n" in text or b"\r" in text for text in texts)


def _cuts(path: Path, size: int) -> list[int]:
    cuts = [0]
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        while cuts[-1] < end:
            cuts.append(min(end, file.seek(cuts[-1] + size) + len(file.readline())))
    return cuts
