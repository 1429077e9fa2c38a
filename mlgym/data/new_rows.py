"""Reads the rows to predict on, and checks them against what the model was trained on."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datastack.errors import DatastackError, TableError
from mlgym.core.builder import Builder, BuildError
from mlgym.core.data_record import DataRecord
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.job_config import ComponentNode
from mlgym.data.readers import Build, Chunk


def reader_node(data: DataRecord) -> ComponentNode:
    """The reader that the data names. Arrays whose columns have names are read as a table."""
    kind = data["reader"].get("kind", "arrays" if data["dtype"] else "samples")
    has_names = len(data["shape"] or ()) == 1 and any(
        column["name"] != f"x{index}" for index, column in enumerate(data["columns"])
    )
    return {"use": f"reader/{'table' if kind == 'arrays' and has_names else kind}"}


class NewRows:
    def __init__(self, data: DataRecord, build: Build, fills_gaps: bool = False) -> None:
        """`build` makes a component, such as an embedding, from its stored node.

        `fills_gaps` says that the model can fill missing numbers in any column.
        """
        self.spec, self.dtype = DataSpec.from_record(data), data["dtype"]
        columns = self.spec.columns
        may_be_missing = [fills_gaps or column.has_missing or column.categories is not None for column in columns]
        # In a window, the columns come again for each step.
        self.may_be_missing = np.resize(may_be_missing, self.spec.n_features) if columns else np.array(fills_gaps)
        self.node = reader_node(data)
        self.reader = Builder(Path(), data=self.spec, settings=data["reader"], build=build).build(self.node)

    def chunks(self, source: Any, keep: Sequence[str] = ()) -> Iterator[Chunk]:
        if keep and "keep" not in inspect.signature(self.reader).parameters:
            raise InputError(f"{self.node['use']} takes no `keep`, so it cannot copy columns.")
        first_row = 0
        try:
            found = self.reader(source, keep=keep) if keep else self.reader(source)
            for item in found if isinstance(found, Iterator) else [found]:
                chunk = item if isinstance(item, Chunk) else Chunk(item)
                if self.dtype:
                    chunk = Chunk(self._checked(chunk.samples, np.dtype(self.dtype), first_row), chunk.columns)
                first_row += len(chunk.samples)
                yield chunk
        except BuildError as error:
            raise InputError(str(error.__cause__)) from None
        except TableError as error:  # without its advice on settings, which are the run's and can no longer change
            raise InputError(error.problem) from None
        except DatastackError as error:
            raise InputError(str(error)) from None
        if not first_row:
            raise InputError("There are no rows to predict on.")

    def _checked(self, inputs: Any, dtype: np.dtype, first_row: int) -> np.ndarray:
        spec = self.spec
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
        if dtype.kind == "f":
            with np.errstate(over="ignore"):  # what is too large becomes infinite, and is refused
                flat = flat.astype(dtype, copy=False)
        is_finite = np.isfinite(flat)
        if not is_finite.all() and (bad := ~is_finite & ~(np.isnan(flat) & self.may_be_missing)).any():
            row, column = np.argwhere(bad)[0]
            where = f" in the column '{spec.columns[column % len(spec.columns)].name}'" if spec.columns else ""
            advice = "Correct it" if np.isinf(flat[row, column]) else "Fill it in, or train with the impute step"
            raise InputError(
                f"Data row {first_row + row + 1} has a missing or infinite value{where}, "
                f"and the training data had none. {advice}."
            )
        if dtype.kind != "f" and x.dtype.kind == "f" and (flat % 1).any():
            raise InputError("The model was trained on whole numbers, but these inputs hold fractions.")
        if dtype.kind in "iu" and (flat.min() < np.iinfo(dtype).min or flat.max() > np.iinfo(dtype).max):
            raise InputError(f"The model was trained on numbers of the type {dtype}, and these do not fit into it.")
        return flat.reshape(len(x), *spec.shape).astype(dtype, copy=False)
