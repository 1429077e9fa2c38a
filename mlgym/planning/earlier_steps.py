"""Weights from an earlier run expect their inputs as its preprocessing made them, so `init_from` takes that over too.

The steps travel in the header of the run's copy of the weights.
"""

import base64
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from mlgym.backends.torch.fitting import Step
from mlgym.backends.torch.module_state import State
from mlgym.backends.torch.tensor_files import decode_members, encode_members
from mlgym.components.steps import scales_by_default, steps_for
from mlgym.core.data_record import DataRecord
from mlgym.core.data_spec import Column, DataSpec
from mlgym.core.errors import InputError
from mlgym.core.job_config import JobConfig, Node, dereferenced
from mlgym.data.columns import positions_among

_HEADER_ENTRY = "mlgym.preprocess"
_DEFAULT, _IMPUTE, _ONE_HOT = "preprocess/default", "preprocess/impute", "preprocess/one_hot"
_AUGMENTATIONS = ("preprocess/noise", "preprocess/flip", "preprocess/shift")
_BUILT_IN = (_DEFAULT, _IMPUTE, _ONE_HOT, "preprocess/standardize", "preprocess/min_max")


@dataclass(frozen=True)
class EarlierSteps:
    """A finished job's steps without its augmentations, and the raw inputs that they take."""

    nodes: list[Node]
    tensors: list[dict[str, Tensor]]
    shape: tuple[int, ...]
    columns: tuple[Column, ...]

    @classmethod
    def of_job(cls, saved: State, data: DataRecord) -> "EarlierSteps":
        nodes, tensors = [], []
        for position, node in enumerate(saved["steps"]):
            if _use(node) not in _AUGMENTATIONS:
                _require_buffers_only(saved, position)
                prefix = f"predictor.preprocess.{position}."
                nodes.append(node)
                tensors.append({k.removeprefix(prefix): v for k, v in saved["weights"].items() if k.startswith(prefix)})
        spec = DataSpec.from_record(data)
        return cls(nodes, tensors, spec.shape, spec.columns)

    @classmethod
    def in_file(cls, content: bytes) -> "EarlierSteps | None":
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        if not (entry := header.get("__metadata__", {}).get(_HEADER_ENTRY)):
            return None
        stored = decode_members(base64.b64decode(entry), {"steps"})["steps"]
        return cls(
            stored["nodes"], stored["tensors"], stored["shape"], tuple(map(Column.from_record, stored["columns"]))
        )

    def metadata(self) -> dict[str, str]:
        stored = vars(self) | {"columns": [column.record() for column in self.columns]}
        return {_HEADER_ENTRY: base64.b64encode(encode_members({"steps": stored})).decode()}

    def users_steps(self) -> list[Node]:
        return [node for node in self.nodes if _use(node) not in _BUILT_IN]

    def why_not_taken(self, job_config: JobConfig, data: DataSpec) -> str | None:
        if self.shape != data.shape or _kinds(self.columns) != _kinds(data.columns):
            return "were trained on other columns, or on samples of another shape"
        if _essential(self._listed(job_config, data)) != _essential(self.nodes):
            return "were trained with another `preprocess`"
        return None

    def steps(self, job_config: JobConfig, data: DataSpec) -> list[Step]:
        """The job's steps, with the earlier tensors for those that the earlier job had."""
        listed, remaining = self._listed(job_config, data), self._for_new_columns(data)
        steps: list[Step] = []
        for node in listed:
            found = next((index for index, (other, _) in enumerate(remaining) if _same(node, other)), None)
            steps.append((node, None if found is None else remaining.pop(found)[1]))
        return steps

    def _listed(self, job_config: JobConfig, data: DataSpec) -> list[Node]:
        nodes = self.nodes if has_default_steps(job_config) else job_config["preprocess"]
        if _ONE_HOT in map(_use, self.nodes) or self._order(data):  # it also puts the columns in the earlier order
            nodes = [{"use": _ONE_HOT}, *nodes]
        return steps_for(nodes, data, _DEFAULT in map(_use, self.nodes))

    def _order(self, data: DataSpec) -> list[int]:
        """The earlier position of each of the data's columns, unless they are in the earlier order."""
        earlier = {column.name: index for index, column in enumerate(self.columns)}
        order = [earlier[column.name] for column in data.columns] if _kinds(data.columns) else []
        return [] if order == sorted(order) else order

    def _for_new_columns(self, data: DataSpec) -> list[Step]:
        """The new table may have its columns in another order, and other categories."""
        order, has_gaps = self._order(data), any(c.has_missing for c in data.columns if c.categories is None)
        one_hot = {"source": torch.arange(len(order)), "category": torch.full((len(order),), -1.0)}
        steps: list[Step] = []
        for node, tensors in zip(self.nodes, self.tensors, strict=True):
            if _use(node) == _ONE_HOT:
                one_hot = tensors if len(tensors["source"]) else one_hot
                continue
            if order and _use(node) in (_IMPUTE, _DEFAULT):  # these come before `one_hot`
                tensors = {name: tensor[..., order] for name, tensor in tensors.items()}
            if _use(node) == _IMPUTE and data.columns and not has_gaps:  # it then has no mark for an empty column
                tensors = {"fill": tensors["fill"].nan_to_num(nan=math.nan, posinf=0)}
            steps.append((node, tensors))
        return [*steps, ({"use": _ONE_HOT}, self._one_hot(one_hot, data) if _kinds(data.columns) else one_hot)]

    def _one_hot(self, tensors: dict[str, Tensor], data: DataSpec) -> dict[str, Tensor]:
        position = {column.name: index for index, column in enumerate(data.columns)}
        source, category = tensors["source"].clone(), tensors["category"].clone()
        for index, column in enumerate(self.columns):
            outputs, now = tensors["source"] == index, data.columns[position[column.name]].categories
            source[outputs] = position[column.name]
            if column.categories is not None and now is not None:
                # A category that the new table lacks gets a code that no row has.
                codes = torch.from_numpy(positions_among(column.categories, now)).nan_to_num(len(now))
                category[outputs] = codes[category[outputs].long()].to(category.dtype)
        return {"source": source, "category": category}


def planned_steps(job_config: JobConfig, data: DataSpec, weight_files: Iterable[bytes]) -> list[Step]:
    """The first file that has steps for this data gives them. Otherwise all are to be fitted."""
    for earlier in filter(None, map(EarlierSteps.in_file, weight_files)):
        if not earlier.why_not_taken(job_config, data):
            return earlier.steps(job_config, data)
    return [(node, None) for node in steps_for(job_config["preprocess"], data, scales_by_default(job_config, data))]


def has_default_steps(job_config: JobConfig) -> bool:
    return list(map(_use, job_config["preprocess"])) == [_DEFAULT]


def _require_buffers_only(saved: State, position: int) -> None:
    step = f"network._modules[predictor]._modules[preprocess]._modules[{position}]"
    changed = [
        path
        for path, change in saved.get("changes", {}).items()
        if not path.endswith("._buffers") and list(change.get("attributes", ())) != ["_buffers"]
    ]
    if any(path.startswith(step) for path in (*changed, *saved.get("tensors", ()))):
        raise InputError(
            f"The earlier job's step {_use(saved['steps'][position])} keeps what it fitted outside its buffers, so "
            "that cannot be taken over. Use `register_buffer` in it, or set `preprocess: false` here to fit it anew."
        )


def _use(node: Node) -> str:
    return dereferenced(node)["use"]


def _same(node: Node, other: Node) -> bool:
    """An `impute` that was added by itself has no settings."""
    return {"strategy": "mean", **dereferenced(node)} == {"strategy": "mean", **dereferenced(other)}


def _essential(nodes: list[Node]) -> list[Node]:
    """Without those that depend on the data's gaps and categories, or act only in training."""
    return [node for node in nodes if _use(node) not in (_IMPUTE, _ONE_HOT, *_AUGMENTATIONS)]


def _kinds(columns: tuple[Column, ...]) -> dict[str, bool]:
    """Whether each column holds categories, by name. Arrays with gaps have columns that are only numbered."""
    is_named = any(column.name != f"x{index}" or column.categories for index, column in enumerate(columns))
    return {column.name: column.categories is not None for column in columns} if is_named else {}
