"""What a run folder records of its data, and how new inputs are read in the same way."""

from collections.abc import Callable
from typing import Any

import numpy as np

from datastack.errors import TableError
from mlgym.core.errors import InputError
from mlgym.data.prepare import fingerprint
from mlgym.data.source import UNKNOWN, Column, Data, DataSpec

Description = dict[str, Any]
Build = Callable[[dict[str, Any]], Any]


def describe(data: Data) -> Description:
    """An experiment's data as plain JSON. Refuses data that leaves nothing to learn."""
    if data.task == "classification" and len(data.classes) < 2:
        raise InputError(f"Every row of the data has the class '{data.classes[0]}', so there is nothing to learn.")
    sample = data.rows.samples([0])
    is_array = isinstance(sample, np.ndarray) and sample.dtype.kind in "biuf"
    if is_array and not sample.size:
        raise InputError(f"The samples have the shape {sample.shape[1:]}, so there is nothing to learn from.")
    spec = data.spec(sample.shape[1:] if is_array else ())
    pool = np.delete(data.targets, np.concatenate([np.empty(0, np.intp), *data.unseen.values()]), axis=0)
    base_rate = None
    if spec.positive is not None or spec.open_set:
        base_rate = float(np.mean(pool != UNKNOWN if spec.positive is None else pool == spec.positive))
    return {
        "fingerprint": fingerprint(data),
        "rows": len(data.rows),
        "task": data.task,
        "classes": list(data.classes),
        "positive": None if spec.positive is None else data.classes[spec.positive],
        "positive_index": spec.positive,
        "base_rate": base_rate,
        "open_set": data.open_set,
        "n_targets": spec.n_targets,
        "shape": list(spec.shape) if is_array else None,
        "dtype": sample.dtype.name if is_array else None,
        "columns": [
            {
                "name": c.name,
                "categories": None if c.categories is None else list(c.categories),
                "has_missing": c.has_missing,
            }
            for c in data.columns
        ],
        "reader": data.reader,
    }


def spec_from(description: Description) -> DataSpec:
    """The spec of the raw samples, before any preprocessing."""
    columns = tuple(
        Column(c["name"], None if c["categories"] is None else tuple(c["categories"]), c["has_missing"])
        for c in description["columns"]
    )
    return DataSpec(
        tuple(description["shape"] or ()),
        description["task"],
        tuple(description["classes"]),
        description["positive_index"],
        description["open_set"],
        description["n_targets"],
        columns,
    )


def read_inputs(source: Any, description: Description, build: Build) -> np.ndarray:
    """Raw samples from a file, a folder of images, a data frame, an array or a list of texts.

    `build` makes a component, such as an embedding, from its stored node.
    """
    from mlgym.data.new_rows import read_rows  # which imports Arrow

    try:
        return read_rows(source, spec_from(description), description["dtype"], description["reader"], build)
    except TableError as error:  # the settings are the run's, and can no longer change
        raise InputError(error.problem) from None
