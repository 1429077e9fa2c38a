"""Reads the rows to predict on, and checks them against what the model was trained on."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from datastack.images import SUFFIXES, image_files, read_images
from datastack.tables import from_frame
from mlgym.core.data_record import DataRecord, Reader
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, suggest
from mlgym.data.arrays import load_arrays
from mlgym.data.new_tables import (
    Build,
    embedding_of,
    file_format,
    from_plain_table,
    from_table,
    input_fields,
    open_table,
    without_advice_on_settings,
)


def read_inputs(source: Any, data: DataRecord, build: Build, fills_gaps: bool = False) -> np.ndarray:
    """Raw samples from a file, a folder of images, a data frame, an array or a list of texts.

    `build` makes a component, such as an embedding, from its stored node. `fills_gaps` says that the model can fill
    missing numbers in any column.
    """
    spec, reader = DataSpec.from_record(data), data["reader"]
    if data["dtype"] is None:
        raise InputError("This model's samples are not arrays, so only your own code can put new ones together.")
    with without_advice_on_settings():
        if isinstance(source, str | os.PathLike):
            x = _from_file(Path(source), spec, reader, build)
        elif hasattr(source, "columns") and input_fields(spec, reader):
            x = from_table(from_frame(source, file_format(reader)), spec, reader, build)
        elif reader.get("kind") == "text" and len(source) and all(isinstance(text, str) for text in source):
            x = embedding_of(reader, build)(list(source))
        else:
            x = source
    return _checked(x, spec, np.dtype(data["dtype"]), fills_gaps)


def _from_file(path: Path, spec: DataSpec, reader: Reader, build: Build) -> np.ndarray:
    suffix, kind = path.suffix.lower(), reader.get("kind")
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if suffix in (".npy", ".npz") or (path / "x.npy").exists():
        stored = load_arrays(path)
        if "x" not in stored and len(stored) != 1:
            raise InputError(f"{path.name} has no array 'x'. {suggest('x', stored)}")
        return stored["x"] if "x" in stored else stored.popitem()[1]
    if suffix in SUFFIXES or (path.is_dir() and suffix != ".parquet"):
        if kind != "images":
            raise InputError("This model was not trained on image files. Give it inputs like those of its training.")
        return read_images(image_files(path) if path.is_dir() else [path], spec.shape, reader.get("background"))
    if kind == "text":
        try:
            lines = path.read_text("utf-8-sig").rstrip().split("\n")
        except UnicodeError:
            raise InputError(f"{path.name} is not UTF-8 text with one document a line.") from None
        return embedding_of(reader, build)(lines) if lines != [""] else np.empty(0)
    if fields := input_fields(spec, reader):
        return from_table(open_table(path, fields, reader), spec, reader, build)
    return from_plain_table(path)


def _checked(inputs: Any, spec: DataSpec, dtype: np.dtype, fills_gaps: bool) -> np.ndarray:
    try:
        x = np.asarray(inputs)
    except ValueError:
        raise InputError("The inputs differ in shape from row to row.") from None
    if not x.size:
        raise InputError("There are no rows to predict on.")
    if x.dtype.kind not in "biuf":
        raise InputError(f"The inputs must be numbers, not {x.dtype}.")
    sides = [side for side in spec.shape if side != 1]
    if x.shape == spec.shape:
        x = x[None]
    if x.shape[1:] != (spec.n_features,) and [side for side in x.shape[1:] if side != 1] != sides:
        raise InputError(f"The model takes rows of the shape {spec.shape}, but these have {x.shape[1:]}.")
    flat = x.reshape(len(x), -1)
    may_be_missing = [column.has_missing or column.categories is not None for column in spec.columns] or False
    bad = ~np.isfinite(flat) & ~(np.isnan(flat) & (fills_gaps or may_be_missing))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        where = f" in the column '{spec.columns[column].name}'" if spec.columns else ""
        advice = "Correct it" if np.isinf(flat[row, column]) else "Fill it in, or train with the impute step"
        raise InputError(
            f"Data row {row + 1} has a missing or infinite value{where}, and the training data had none. {advice}."
        )
    if dtype.kind != "f" and x.dtype.kind == "f" and (flat % 1).any():
        raise InputError("The model was trained on whole numbers, but these inputs hold fractions.")
    return flat.reshape(len(x), *spec.shape).astype(dtype, copy=False)
