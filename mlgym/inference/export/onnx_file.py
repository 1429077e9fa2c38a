"""One ONNX file from raw inputs to labels, written only once it has given what `predict` gives."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlgym.backends.estimator.model import EstimatorModel
from mlgym.backends.torch.draws import KeyedDraws
from mlgym.backends.torch.network import Network
from mlgym.core.data_record import DataRecord
from mlgym.core.files import replacing
from mlgym.core.job_config import component_of, has_epochs
from mlgym.data.readers import TableReader
from mlgym.inference.export.check import check, raw_table
from mlgym.inference.export.columns import table_inputs
from mlgym.inference.export.estimators import Placeholders
from mlgym.inference.export.graph import Graph, NotExportable
from mlgym.inference.export.members import SharedTraces
from mlgym.inference.export.samples import check_samples
from mlgym.inference.export.tracing import traced
from mlgym.inference.models import Model
from mlgym.inference.predictor import Predictor
from mlgym.inference.torch_model import TorchModel
from mlgym.runs.frames import spelled_classes

OUTPUTS = ("label", "probabilities", "value", "score", "reject")
TRACED_ROWS = 7


def write_onnx(predictor: Predictor, path: Path, job: str) -> list[str]:
    """Gives lines that describe the file. The predictor is of no further use."""
    try:
        return _write(predictor, path, job)
    except NotExportable as error:
        networks = [member for member in predictor.model.members if has_epochs(member.job_config)]
        if "NOT_IMPLEMENTED" not in error.obstacle or all(member.dtype != torch.float64 for member in networks):
            raise
    for member in networks:
        member.network, member.dtype = member.network.float(), torch.float32
    note = "It computes in float32, and was checked so: ONNX Runtime lacks some of its operations in float64."
    return [*_write(predictor, path, job), note]


def _write(predictor: Predictor, path: Path, job: str) -> list[str]:
    model, reader = predictor.model, predictor.new_rows.reader
    members = model.members
    tables = reader.tables if isinstance(reader, TableReader) else None
    notes = _prepare(members, reader)
    x, is_real = check_samples(members[0])

    graph = Graph()
    raw = table_inputs(graph, tables) if tables else graph.input("x", x.dtype, x.shape[1:])
    example = torch.from_numpy(x[:TRACED_ROWS].astype(np.float32 if tables else x.dtype))
    names = {}
    for name, (value, output) in _include_model(graph, model, raw, example).items():
        dtype = value.numpy().dtype
        if name == "label" and model.data["task"] == "classification":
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


def _include_model(graph: Graph, model: Model, raw: str, example: Tensor) -> dict[str, tuple[Tensor, str]]:
    """By name: an output for the example, and its value in the graph."""
    networks = [member.network for member in model.members]
    estimators = Placeholders([network.model for network in networks if isinstance(network.model, EstimatorModel)])
    draws = KeyedDraws(torch.zeros((), dtype=torch.int32))
    with model.members[0].unchanged_code(), estimators.answering(estimators.note_example), torch.no_grad(), draws:
        shown = model.forward(example)
    if draws.calls:
        raise NotExportable("it draws random numbers as it predicts, so no file could give the same.")
    names = [name for name in OUTPUTS if name in shown]
    # Their score is the logarithm of the odds, in which a converter's last digit would be a large difference.
    if (
        (estimators.models or len(networks) > 1)
        and model.data["positive_index"] is not None
        and "probabilities" in names
    ):
        names = [name for name in names if name != "score"]
    shared = SharedTraces(model.members, estimators, example)
    untraced = [network for number, network in enumerate(networks) if number not in shared.traces]
    with estimators.answering(estimators.placeholder), shared.standing_in():
        core = traced(_Core(untraced, model, names), example)
    outputs = graph.include(core, raw, fill=shared.fill)
    return {name: (shown[name], output) for name, output in zip(names, outputs, strict=True)}


class _Core(nn.Module):
    """From raw samples to the outputs, as one module that holds all weights."""

    def __init__(self, networks: list[Network], model: Model, names: list[str]) -> None:
        super().__init__()
        self.networks, self.predictions, self.names = nn.ModuleList(networks), model.forward, names
        self.training = False

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        found = self.predictions(x)
        return tuple(found[name] for name in self.names)


def _labels(data: DataRecord) -> np.ndarray:
    """The classes, then stand-ins for the positions -2, a row whose outputs are NaN, and -1, an unknown class."""
    classes: list[Any] = spelled_classes(data)
    if any(isinstance(label, str) for label in classes):
        return np.array([*map(str, classes), "", "unknown"], object)
    labels = np.array(classes)
    none = {"b": False, "f": np.nan}.get(labels.dtype.kind, min(0, *classes) - 1)
    return np.array([*classes, none, none], labels.dtype)
