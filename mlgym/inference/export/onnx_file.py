"""One ONNX file from raw inputs to labels, written only once it has given what `predict` gives."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlgym.backends.torch.draws import KeyedDraws
from mlgym.core.data_record import DataRecord
from mlgym.core.files import replacing
from mlgym.core.job_config import component_of
from mlgym.data.readers import TableReader
from mlgym.inference.export.check import check, raw_table
from mlgym.inference.export.columns import table_inputs
from mlgym.inference.export.graph import Graph, NotExportable
from mlgym.inference.export.samples import check_samples
from mlgym.inference.export.tracing import traced
from mlgym.inference.predictor import Predictor
from mlgym.inference.torch_model import TorchModel
from mlgym.runs.frames import spelled_classes

OUTPUTS = ("label", "probabilities", "value", "score", "reject")
TRACED_ROWS = 7


def write_onnx(predictor: Predictor, path: Path, job: str) -> list[str]:
    """Gives lines that describe the file. The predictor is of no further use."""
    model, reader = predictor.model, predictor.new_rows.reader
    members = model.members
    tables = reader.tables if isinstance(reader, TableReader) else None
    notes = _prepare(members, reader)
    x, is_real = check_samples(members[0])

    graph = Graph()
    raw = table_inputs(graph, tables) if tables else graph.input("x", x.dtype, x.shape[1:])
    example = torch.from_numpy(x[:TRACED_ROWS].astype(np.float32 if tables else x.dtype))
    core = _Core(model)
    with members[0].unchanged_code(), torch.no_grad(), KeyedDraws(torch.zeros((), dtype=torch.int32)) as draws:
        shown = dict(zip(core.names(example), core(example), strict=True))
    if draws.calls:
        raise NotExportable("it draws random numbers as it predicts, so no file could give the same.")
    names = {}
    for (name, value), output in zip(shown.items(), graph.include(traced(core, example), raw), strict=True):
        dtype = value.numpy().dtype
        if name == "label" and value.ndim == 1:
            labels = _labels(model.data)
            output, dtype = graph.op("Gather", graph.constant(labels), output), labels.dtype
        names[name] = graph.output(name, output, dtype, tuple(value.shape[1:]))
    metadata = {"job": job, "classes": json.dumps(spelled_classes(model.data))}
    file = graph.model(metadata).SerializeToString()

    found = check(file, names, predictor, raw_table(x, tables) if tables else x)
    with replacing(path) as partial:
        partial.write_bytes(file)
    inputs = f"{len(graph.inputs)} columns by name" if tables else f"x, {x.dtype} of shape {('rows', *x.shape[1:])}"
    rows = "rows of the run's data" if is_real else "made-up rows (the run's data is not at hand)"
    ties = f", and {found.other_labels} labels on a boundary differ" if found.other_labels else ""
    return [
        f"Inputs: {inputs.replace(chr(39), '')}. Outputs: {', '.join(names.values())}.",
        f"On {found.rows:,} {rows}, ONNX Runtime and `predict` differ by {found.difference:.1e} at most{ties}.",
        *notes,
    ]


def _prepare(members: list[TorchModel], reader: Any) -> list[str]:
    """Refuses what only Python can do. Gives notes on what the file does otherwise than `predict`."""
    notes: dict[str, None] = {}
    for member in members:
        if collator := member.job_config["collator"]:
            raise NotExportable(f"its batches are made by the collator '{component_of(collator).variant}', in Python.")
        if member.network.predictor.autocasts:
            member.network.predictor.autocasts = False
            notes["It computes in float32, and was checked so. `predict` rounds to bfloat16, as training did."] = None
    data = members[0].data
    if not data["dtype"]:
        raise NotExportable("its samples are not arrays of one shape.")
    if texts := [field["name"] for field in data["reader"].get("fields", ()) if field["kind"] == "text"]:
        raise NotExportable(f"the column '{texts[0]}' is text, and its embedding runs in Python.")
    if data["reader"].get("kind") == "text":
        notes["It takes embedded texts: the embedding runs in Python, and is not in the file."] = None
    return list(notes)


class _Core(nn.Module):
    """From raw samples to the outputs, as one module that holds all weights."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.parts = nn.ModuleList(member.network for member in model.members)
        self.predictions = model.forward
        self.training = False

    def names(self, x: Tensor) -> list[str]:
        found = self.predictions(x)
        return [name for name in OUTPUTS if name in found]

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        found = self.predictions(x)
        return tuple(found[name] for name in OUTPUTS if name in found)


def _labels(data: DataRecord) -> np.ndarray:
    """The classes, then stand-ins for the positions -2, a row whose outputs are NaN, and -1, an unknown class."""
    classes: list[Any] = spelled_classes(data)
    if any(isinstance(label, str) for label in classes):
        return np.array([*map(str, classes), "", "unknown"], object)
    labels = np.array(classes)
    none = {"b": False, "f": np.nan}.get(labels.dtype.kind, min(0, *classes) - 1)
    return np.array([*classes, none, none], labels.dtype)
