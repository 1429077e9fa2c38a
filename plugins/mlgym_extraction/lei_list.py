"""GLEIF's list of legal entities, sorted by name into a file that is searched without being loaded."""

import hashlib
import os
import uuid
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import mlgym
from mlgym_extraction.text import fold

if TYPE_CHECKING:
    import pyarrow as pa

KEY_BYTES = 8
_FORMAT = 1
# The golden copy's columns, and the short names that do as well.
_COLUMNS = {"lei": "LEI", "name": "Entity.LegalName", "country": "Entity.LegalAddress.Country"}
_STATUS, _VOID = "Registration.RegistrationStatus", ["DUPLICATE", "ANNULLED"]
# The bytes that are in no key. Zero stays, since it ends each name.
_PUNCTUATION = bytes(code for code in range(1, 128) if not chr(code).isalnum())


@dataclass(frozen=True)
class Entity:
    lei: str
    country: str
    name: str


class LeiList:
    """The file holds the number of records, their sorted keys, where each record starts, and the records as lines."""

    def __init__(self, index: Path) -> None:
        content = np.asarray(np.memmap(index, mode="r"))
        count = int(content[:8].view(np.uint64)[0])
        numbers = content[8 : 16 * (count + 1)].view(np.uint64)
        self._keys, self._starts, self._lines = numbers[:count], numbers[count:], content[16 * (count + 1) :]

    def starting_like(self, name: str) -> list[str]:
        """The lines of the entities whose first letters are this name's. `entity` reads one."""
        key = _key_bytes(fold(name).removeprefix("the "))[:KEY_BYTES]
        if not key:
            return []
        low, high = (np.uint64(int.from_bytes(key.ljust(KEY_BYTES, fill))) for fill in (b"\0", b"\xff"))
        first, last = self._keys.searchsorted(low), self._keys.searchsorted(high, "right")
        return self._lines[self._starts[first] : self._starts[last]].tobytes().decode().split("\n")[:-1]


def entity(line: str) -> Entity:
    return Entity(*line.split("\t", 2))


@cache
def load(path: str) -> LeiList:
    """The first use of a list builds its index in the user's cache folder. Other processes wait for it."""
    from filelock import FileLock

    source = Path(path).resolve()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "mlgym" / "lei"
    try:
        name = hashlib.sha256(os.fsencode(source)).hexdigest()[:16]
        index = folder / f"{name}-{_FORMAT}-{source.stat().st_size}-{source.stat().st_mtime_ns}.index"
        if not index.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / f"{name}.lock"):
                if not index.exists():
                    for outdated in folder.glob(f"{name}-*"):
                        outdated.unlink()
                    _write_index(_read(source), index)
        return LeiList(index)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise mlgym.InputError(f"The LEI list {path} cannot be used: {error}") from None


def _read(source: Path) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    def opened() -> Any:
        if source.suffix.lower() != ".zip":
            return source
        archive = zipfile.ZipFile(source)
        return archive.open(max(archive.infolist(), key=lambda member: member.file_size))

    parsing = csv.ParseOptions(newlines_in_values=True)
    with csv.open_csv(opened(), parse_options=parsing) as batches:
        header = batches.schema.names
    names = list(_COLUMNS if "lei" in header else _COLUMNS.values())
    if not set(names[:2]) <= set(header):
        raise ValueError("it needs the columns `LEI` and `Entity.LegalName`, or `lei` and `name`.")
    wanted = names + [_STATUS] * (_STATUS in header)
    options = csv.ConvertOptions(
        include_columns=wanted, include_missing_columns=True, column_types=dict.fromkeys(wanted, pa.large_string())
    )
    with csv.open_csv(opened(), parse_options=parsing, convert_options=options) as batches:
        table = batches.read_all()
    if _STATUS in header:
        table = table.filter(pc.invert(pc.is_in(table[_STATUS], pa.array(_VOID))))
    if not len(table):
        raise ValueError("it has no rows.")
    return table.select(names)


def _write_index(table: "pa.Table", index: Path) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    def lines_of(columns: list[Any], separator: str) -> tuple[np.ndarray, memoryview]:
        """Where each row's line starts, and the bytes of all."""
        parts = [part for column in columns for part in (column, text(separator))][:-1]
        lines = pc.binary_join_element_wise(*parts, text("\n"), text(""), null_handling="replace")
        starts = np.frombuffer(lines.buffers()[1], np.uint64, len(lines) + 1)
        return starts, memoryview(lines.buffers()[2])[: int(starts[-1])]

    def text(value: str) -> Any:
        return pa.scalar(value, pa.large_string())

    table = table.combine_chunks()
    lei, name, country = (column.chunk(0) for column in table.columns)
    if (np.frombuffer(name.buffers()[2], np.uint8) == ord("\n")).any():
        name = pc.replace_substring(name, "\n", " ")
    # The names are folded as one text, by the function that a search uses. ASCII alone is much quicker.
    is_ascii, keys = pc.string_is_ascii(name).to_numpy(zero_copy_only=False), np.empty(len(name), np.uint64)
    for rows in filter(np.any, (is_ascii, ~is_ascii)):
        heads = pc.utf8_slice_codeunits(name.filter(rows), 0, 24)
        folded = "\0" + fold(str(lines_of([heads], "")[1], "utf-8").replace("\0", "").replace("\n", "\0"))
        keys[rows] = _first_bytes(_key_bytes(folded.replace("\0the ", "\0")[1:]))
    order = keys.argsort()
    starts, lines = lines_of([column.take(order) for column in (lei, country, name)], "\t")
    partial = index.with_suffix(f".{uuid.uuid4().hex}")
    with partial.open("wb") as file:
        file.writelines([np.uint64(len(keys)).tobytes(), keys[order].data, starts.data, lines])
    partial.replace(index)


def _key_bytes(folded: str) -> bytes:
    return folded.encode().translate(None, _PUNCTUATION)


def _first_bytes(names: bytes) -> np.ndarray:
    """The start of each name as a number that sorts like the text."""
    text = np.frombuffer(names + b" " * KEY_BYTES, np.uint8)
    ends = np.flatnonzero(text == 0)
    starts = np.concatenate([[0], ends[:-1] + 1])
    heads = np.lib.stride_tricks.sliding_window_view(text, KEY_BYTES)[starts]
    heads *= np.arange(KEY_BYTES) < (ends - starts)[:, None]
    return heads.view(">u8")[:, 0].astype(np.uint64)
