"""GLEIF's list of legal entities, sorted by name into a file that is searched without being loaded."""

import hashlib
import os
import re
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
# The bytes that are in no key. Line ends stay, to part the names.
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum() and code != 10)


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
        key = _key_bytes(re.sub("^the ", "", fold(name)).encode())[:KEY_BYTES]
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

    names = [*_COLUMNS, *_COLUMNS.values(), _STATUS]
    options = csv.ConvertOptions(
        include_columns=names, include_missing_columns=True, column_types=dict.fromkeys(names, pa.large_string())
    )
    file: Any = source
    if source.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(source)
        file = archive.open(max(archive.infolist(), key=lambda member: member.file_size))
    with csv.open_csv(
        file, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=options
    ) as batches:
        table = batches.read_all()
    columns = {short: pc.coalesce(table[short], table[long]) for short, long in _COLUMNS.items()}
    valid = pc.and_(pc.is_valid(columns["lei"]), pc.is_valid(columns["name"]))
    table = pa.table(columns).filter(pc.and_not(valid, pc.is_in(table[_STATUS], pa.array(_VOID))))
    if not len(table):
        raise ValueError("it needs rows with the columns `LEI` and `Entity.LegalName`, or `lei` and `name`.")
    return table


def _write_index(table: "pa.Table", index: Path) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    def join(*parts: Any) -> "pa.Array":
        columns = [pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, "")]
        return pc.binary_join_element_wise(*columns, null_handling="replace")

    def content(lines: "pa.Array") -> tuple[np.ndarray, memoryview]:
        starts = np.frombuffer(lines.buffers()[1], np.uint64, len(lines) + 1)
        return starts, memoryview(lines.buffers()[2])[: int(starts[-1])]

    lei, name, country = (column.combine_chunks() for column in table.columns)
    name = pc.replace_substring(name, "\n", " ")
    # Python folds the few names that are not ASCII, so that their keys are exactly those that a search makes.
    foreign = pc.invert(pc.string_is_ascii(name))
    folded = pa.array([fold(text[:40]) for text in name.filter(foreign).to_pylist()], pa.large_string())
    heads = pc.replace_with_mask(pc.ascii_lower(name), foreign, folded)
    text = (b"\n" + bytes(content(join(heads, "\n"))[1])).replace(b"\nthe ", b"\n")[1:]
    keys = _first_bytes(np.frombuffer(_key_bytes(text) + bytes(KEY_BYTES), np.uint8))
    order = keys.argsort()
    starts, lines = content(join(lei, "\t", country, "\t", name, "\n").take(order))
    partial = index.with_suffix(f".{uuid.uuid4().hex}")
    with partial.open("wb") as file:
        file.writelines([np.uint64(len(keys)).tobytes(), keys[order].data, starts.data, lines])
    partial.replace(index)


def _key_bytes(folded: bytes) -> bytes:
    return folded.translate(None, _PUNCTUATION)


def _first_bytes(text: np.ndarray) -> np.ndarray:
    """The start of each line as a number that sorts like the text."""
    ends = np.flatnonzero(text == ord("\n"))
    starts = np.concatenate([[0], ends[:-1] + 1])
    heads = np.lib.stride_tricks.sliding_window_view(text, KEY_BYTES)[starts]
    heads *= np.arange(KEY_BYTES) < (ends - starts)[:, None]
    return heads.view(">u8")[:, 0].astype(np.uint64)
