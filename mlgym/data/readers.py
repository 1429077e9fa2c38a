"""The built-in readers of new rows. A model gets the one that its data names in `reader["kind"]`.

A reader returns samples, or yields them in chunks. The classes also take the samples themselves, as arrays.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mlgym.core.data_record import Reader
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, suggest
from mlgym.core.registry import register
from mlgym.data.arrays import load_arrays

CHUNK_VALUES = 1 << 22
CHUNK_TEXTS = 1 << 14

Build = Callable[[Any], Any]


@dataclass(frozen=True)
class Chunk:
    """Samples, with the columns that go in front of their predictions."""

    samples: Any
    columns: dict[str, Any] = field(default_factory=dict)


@register("reader", "arrays")
class ArrayReader:
    """An array, an `.npy` or `.npz` file, or a table of numbers with one flattened sample a row."""

    def __init__(self, data: DataSpec, settings: Reader, build: Build) -> None:
        self.data, self.settings, self.build = data, settings, build
        self.chunk_rows = max(1, CHUNK_VALUES // max(1, data.n_features))

    def __call__(self, source: Any, keep: Sequence[str] = ()) -> Iterator[Chunk]:
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        if path and not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if path and (path.suffix.lower() in (".npy", ".npz") or (path / "x.npy").exists()):
            return self._from_arrays(path, keep)
        return self.from_file(path, keep) if path else self.from_memory(source, keep)

    def from_memory(self, source: Any, keep: Sequence[str]) -> Iterator[Chunk]:
        if keep and not hasattr(source, "columns"):
            raise _cannot_keep()
        yield Chunk(source, kept_columns(source, keep))

    def from_file(self, path: Path, keep: Sequence[str]) -> Iterator[Chunk]:
        from mlgym.data.new_tables import plain_chunks

        _refuse_images(path)
        if keep:
            raise _cannot_keep()
        return map(Chunk, plain_chunks(path))

    def _from_arrays(self, path: Path, keep: Sequence[str]) -> Iterator[Chunk]:
        if keep:
            raise _cannot_keep()
        try:
            stored: dict[str, np.ndarray] = {"x": np.lib.format.open_memmap(path, "r")}
        except (OSError, ValueError):  # several arrays, or a fault that the next call explains
            stored = load_arrays(path)
        if "x" not in stored and len(stored) != 1:
            raise InputError(f"{path.name} has no array 'x'. {suggest('x', stored)}")
        x = stored["x"] if "x" in stored else stored.popitem()[1]
        if x.size <= CHUNK_VALUES or x.shape == self.data.shape:
            yield Chunk(x)
        else:
            yield from (Chunk(x[start : start + self.chunk_rows]) for start in range(0, len(x), self.chunk_rows))


@register("reader", "table")
class TableReader(ArrayReader):
    """A table file, a data frame, or rows as dicts. Columns are matched by name, and read as in training."""

    def __init__(self, data: DataSpec, settings: Reader, build: Build) -> None:
        from mlgym.data.new_tables import TableEncoder
        from mlgym.data.single_rows import RowEncoder

        super().__init__(data, settings, build)
        self.tables = TableEncoder(data, settings, lazy_embedding(settings, build))
        self.rows = RowEncoder(self.tables)

    def from_memory(self, source: Any, keep: Sequence[str]) -> Iterator[Chunk]:
        from mlgym.data.single_rows import as_frame, has_named_columns

        if not has_named_columns(source):
            yield from super().from_memory(source, keep)
            return
        kept = kept_columns(as_frame(source), keep) if keep else {}
        yield Chunk(self.rows.encode(source), kept)

    def from_file(self, path: Path, keep: Sequence[str]) -> Iterator[Chunk]:
        _refuse_images(path)
        return (Chunk(x, kept) for x, kept in self.tables.chunks(path, keep))


@register("reader", "images")
class ImageReader(ArrayReader):
    """An image, or a folder of them in the order of their paths."""

    def from_file(self, path: Path, keep: Sequence[str]) -> Iterator[Chunk]:
        from datastack.images import image_files, read_images

        if not _holds_images(path):
            yield from super().from_file(path, keep)
            return
        if keep:
            raise _cannot_keep()
        files = image_files(path) if path.is_dir() else [path]
        for start in range(0, len(files), self.chunk_rows):
            chosen = files[start : start + self.chunk_rows]
            names = {"file": [str(file.relative_to(path)) for file in chosen]} if path.is_dir() else {}
            yield Chunk(read_images(chosen, self.data.shape, self.settings.get("background")), names)


@register("reader", "text")
class TextReader(ArrayReader):
    """A list of texts, or a UTF-8 file with one document a line."""

    def __init__(self, data: DataSpec, settings: Reader, build: Build) -> None:
        super().__init__(data, settings, build)
        self.embed = lazy_embedding(settings, build)

    def from_memory(self, source: Any, keep: Sequence[str]) -> Iterator[Chunk]:
        return super().from_memory(self.embed(list(source)) if is_texts(source) else source, keep)

    def from_file(self, path: Path, keep: Sequence[str]) -> Iterator[Chunk]:
        _refuse_images(path)
        if keep:
            raise _cannot_keep()
        lines = documents(path)
        while chosen := list(islice(lines, self.chunk_rows)):
            yield Chunk(self.embed(chosen))


@register("reader", "samples")
def samples(source: Any) -> Iterator[list[Any]]:
    """For a model whose collator takes samples that are no arrays, such as texts.

    A list of them, a table with one column of texts, or a UTF-8 `.txt` file with one text a line.
    """
    if isinstance(source, str | os.PathLike):
        if not (path := Path(source)).exists():
            raise InputError(f"There is no file {path}. To predict on one text, put it in a list.")
        lines = documents(path) if path.suffix.lower() == ".txt" else _one_column(path)
        while chosen := list(islice(lines, CHUNK_TEXTS)):
            yield chosen
    elif hasattr(source, "columns"):
        _require_one_column(list(source.columns), "The data frame")
        yield source.iloc[:, 0].tolist()
    else:
        yield source.tolist() if hasattr(source, "iloc") else list(source)


def _one_column(path: Path) -> Iterator[str]:
    from datastack.tables import Format
    from datastack.tables.chunks import read_chunks

    for table in read_chunks(path, Format(delimiter="\t" if ".tsv" in path.suffixes else ",", skip_rows=0)):
        _require_one_column(table.names, path.name)
        yield from (text or "" for text in table.arrow[0].cast("string").to_pylist())


def _require_one_column(names: list[Any], source: str) -> None:
    if len(names) != 1:
        raise InputError(f"This model takes one text for each row, but {source} has the columns {names[:10]}.")


def is_texts(source: Any) -> bool:
    return not hasattr(source, "columns") and len(source) > 0 and all(isinstance(text, str) for text in source)


def documents(path: Path) -> Iterator[str]:
    """The lines of a file, without the blank ones at its end."""
    blank: list[str] = []
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for line in lines:
                blank.append(line.removesuffix("\n"))
                if line.strip():
                    yield from blank
                    blank = []
    except UnicodeError:
        raise InputError(f"{path.name} is not UTF-8 text with one document a line.") from None


def lazy_embedding(settings: Reader, build: Build) -> Callable[[list[str]], Any]:
    """It is built when the first texts come, and then kept."""
    built: list[Any] = []

    def embed(texts: list[str]) -> Any:
        if not settings.get("embedding"):
            raise InputError("The run does not record how its texts were embedded.")
        if not built:
            built.append(build(settings["embedding"]))
        return built[0](texts)

    return embed


def kept_columns(frame: Any, names: Sequence[str]) -> dict[str, Any]:
    columns = {str(name): values.array for name, values in frame.items()} if names else {}
    if absent := [name for name in names if name not in columns]:
        raise InputError(f"The data frame has no column '{absent[0]}' to keep. {suggest(absent[0], columns)}")
    return {name: columns[name] for name in names}


def _cannot_keep() -> InputError:
    return InputError("Columns can be kept only where the model takes a table, and the input is one.")


def _holds_images(path: Path) -> bool:
    from datastack.images import SUFFIXES

    return path.suffix.lower() in SUFFIXES or (path.is_dir() and path.suffix.lower() != ".parquet")


def _refuse_images(path: Path) -> None:
    if _holds_images(path):
        raise InputError("This model was not trained on image files. Give it inputs like those of its training.")
