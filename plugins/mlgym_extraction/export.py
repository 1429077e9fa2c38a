"""Writes a trained model as the plain numbers that `classifier` applies."""

import json
from pathlib import Path

import numpy as np
import torch

import mlgym
from mlgym_extraction.classifier import Classifier
from mlgym_extraction.extractors import document_cues, prospectus_type, report_type

_CLASSES = {
    "document_type": list(document_cues.DOCUMENT_CUES),
    "prospectus_type": prospectus_type.TYPES,
    "report_type": list(report_type.MONTHS),
}


def export(run: Path, folder: Path) -> Path:
    results = mlgym.load(run)
    model, batch = results.model(), results.batches()["val"]
    classes = [str(label) for label in batch.data.classes]
    field = next((name for name, known in _CLASSES.items() if classes and set(classes) <= set(known)), None)
    if field is None:
        raise mlgym.InputError(f"The run {run} was not trained on labelled_pdfs.")
    classifier = _classifier(model, _CLASSES[field], classes)
    with torch.no_grad():
        outputs = model(batch.x)
    expected = (outputs["probabilities"] if isinstance(outputs, dict) else outputs.softmax(1)).numpy()
    if not _agrees(classifier, batch.x.numpy(), expected):
        raise mlgym.InputError(
            "Only `informer`, or `mlp` with `hidden: []`, can be written, without any scaling of inputs."
        )
    stored = json.dumps(vars(classifier), default=lambda array: array.astype(float).round(6).tolist())
    path = folder / f"{field}.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(stored + "\n")
    except OSError as error:
        raise mlgym.InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _classifier(model: torch.nn.Module, inputs: list[str], classes: list[str]) -> Classifier:
    tensors = {name: tensor.detach().numpy() for name, tensor in model.named_parameters()}
    weights, biases, boundaries = (
        [array for name, array in tensors.items() if name.endswith(kind)] for kind in ("weight", "bias", "boundary")
    )
    # nn.Linear keeps its weight transposed, and the Informer's parallel layers do not.
    layers = [(weight.T if weight.ndim == 2 else weight, bias) for weight, bias in zip(weights, biases, strict=False)]
    return Classifier(inputs, classes, layers, boundaries[0] if boundaries else None)


def _agrees(classifier: Classifier, x: np.ndarray, expected: np.ndarray) -> bool:
    try:
        return np.allclose([classifier.probabilities(row) for row in x], expected, atol=1e-3)
    except ValueError:
        return False
