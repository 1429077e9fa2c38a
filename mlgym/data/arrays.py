"""Data that already is in arrays."""

import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

import datastack
from mlgym.core.data_record import TaskName
from mlgym.core.errors import InputError, suggest
from mlgym.core.given import Given
from mlgym.core.registry import register
from mlgym.data.labels import checked_labels
from mlgym.data.prepare import as_data, as_inputs, named_columns
from mlgym.data.source import Data

TASK_ADVICE = "Set `task: classification` or `task: regression`."
_SUFFIXES = {"train": ("", "_train"), "val": ("_val",), "test": ("_test",)}
# Names that look like ours. Ignoring such an array would lose a split, or let groups or times leak.
_NEAR_MISS = re.compile(r"(x|y|groups?|times?)(_(train|val|test|dev)\w*)?")


@register("data", "digits")
def digits(images: bool = False) -> Data:
    """scikit-learn's 1,797 handwritten digits: 64 features from 0 to 16, or 1 × 8 × 8 `images`. Needs no network."""
    package = find_spec("sklearn")  # importing it would take a second
    assert package and package.origin
    values = np.loadtxt(Path(package.origin).parent / "datasets/data/digits.csv.gz", delimiter=",", dtype=np.float32)
    x = np.ascontiguousarray(values[:, :-1])
    return Data(datastack.ArrayDataset(x.reshape(-1, 1, 8, 8) if images else x, values[:, -1].astype(np.int64)))


@register("data", "arrays")
def arrays(path: Path, task: TaskName | None = None, extra: list[str] | None = None) -> Data:
    """`x` and `y` from an .npz file, or from a folder of .npy files, which are memory-mapped.

    `groups` and `times` are optional. Names that end in `_val` or `_test`, such as `x_test`, make those splits.
    `extra` names further arrays with an entry for each row, which reach the loss by name.
    """
    stored = _as_arrays(path) if isinstance(path, Given) else load_arrays(path)
    if "x" in stored and "x_train" in stored:
        raise InputError(f"{path.name} holds both 'x' and 'x_train'. Keep one of them.")
    present = {split: end for split, ends in _SUFFIXES.items() for end in ends if {"x" + end, "y" + end} & set(stored)}
    suffixes = {"train": ""} | present
    for name in (start.lower() + end for end in suffixes.values() for start in ("x", "y", *(extra or ()))):
        if name not in stored:
            raise InputError(f"{path.name} has no array '{name}'. {suggest(name, stored)}")
    read = [name + end for end in suffixes.values() for name in ("x", "y", "groups", "times")]
    if stray := [name for name in stored if name not in read and _NEAR_MISS.fullmatch(name)]:
        raise InputError(
            f"The array '{stray[0]}' in {path.name} would be ignored. Remove or rename it: x, y, groups and times "
            f"are read, each with the same ending: none or _train, _val and _test."
        )
    labels = np.concatenate([np.atleast_1d(stored["y" + end]) for end in suffixes.values()])
    _, task = checked_labels(labels, task, f"'y' in {path.name}", TASK_ADVICE)
    parts = {}
    for split, end in suffixes.items():
        x, y = stored["x" + end], np.array(stored["y" + end])
        if x.dtype.kind not in "biuf":
            raise InputError(f"'x{end}' in {path.name} must hold numbers, not {x.dtype}.")
        rows = _rows(x[:, None] if x.ndim == 1 else x, y)
        columns = named_columns(path.value["x" + end]) if isinstance(path, Given) else ()
        groups, times = stored.get("groups" + end), stored.get("times" + end)
        parts[split] = Data(rows, task, groups=groups, times=times, columns=columns)
        parts[split].extra.update({name: stored[name.lower() + end] for name in extra or ()})
    return replace(as_data(parts) if len(parts) > 1 else parts["train"], reader={"kind": "arrays"})


def _as_arrays(given: Given) -> dict[str, np.ndarray]:
    """Those that a dict config has in place of `path`."""
    return {
        name: np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        for name, value in given.value.items()
    }


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays in an .npz file, an .npy file or a folder of those, by name in lower case. Never unpickles."""
    try:
        if path.is_dir():
            return {file.stem.lower(): np.load(file, mmap_mode="r") for file in sorted(path.glob("*.npy"))}
        with path.open("rb") as file:
            loaded = np.load(file)
            return {"x": loaded} if isinstance(loaded, np.ndarray) else {name.lower(): loaded[name] for name in loaded}
    except (OSError, EOFError, BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read: {error}") from None
    except ValueError:
        raise InputError(
            f"{path.name} is not a whole file from numpy's `save` or `savez`, or it holds Python objects, which are "
            "never loaded. Save numbers as such, and text with `.astype(str)`."
        ) from None


def _rows(x: np.ndarray, y: np.ndarray) -> datastack.Dataset:
    rows = datastack.ArrayDataset(x, y)
    if rows.in_memory:
        return datastack.ArrayDataset(as_inputs(x), y)
    return rows if as_inputs(x[:1]).dtype == x.dtype else datastack.map_samples(rows, as_inputs, batched=True)
