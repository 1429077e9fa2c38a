"""Applies the small models that MLgym trained, in NumPy, since importing torch takes longer than a hundred PDFs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import mlgym

SHIPPED = Path(__file__).parent / "weights"
LEARNABLE = ("document_type", "prospectus_type", "report_type")
REJECTED = "other"
Evidence = Mapping[str, float]  # how much of it there is for each class


def features(evidence: Evidence) -> np.ndarray:
    """Each class's evidence, and how far it leads the strongest of the others."""
    scores = np.array(list(evidence.values()))
    rivals = np.array([np.delete(scores, index).max() for index in range(len(scores))])
    return np.concatenate([np.tanh(scores), np.tanh(6 * (scores - rivals))])


@dataclass(frozen=True)
class Classifier:
    """Linear layers with sigmoids between them. With `boundaries` it is an Informer, and has a stack for each class."""

    inputs: list[str]
    classes: list[str]
    layers: list[tuple[np.ndarray, np.ndarray]]
    boundaries: np.ndarray | None

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        output = x[None]
        for index, (weight, bias) in enumerate(self.layers):
            output = (1 / (1 + np.exp(-output)) if index else output) @ weight + bias
        if self.boundaries is None:
            odds = np.exp(output[0] - output.max())
            return odds / odds.sum()
        error = np.square(output[:, 0] - x).mean(1)
        return 0.5 ** np.square(error / self.boundaries)

    def classify(self, evidence: Evidence) -> tuple[str, float]:
        if list(evidence) != self.inputs:
            raise mlgym.InputError("These weights were trained on other features. Train them again.")
        probabilities = self.probabilities(features(evidence))
        second, first = np.sort(probabilities)[-2:]
        if self.boundaries is not None and first < 0.5:
            return REJECTED, float(1 - first)
        return self.classes[probabilities.argmax()], float(first * first / (first + second))


def classify(field: str, evidence: Evidence, folder: str | None) -> tuple[str, float]:
    """The class and its confidence: by the user's weights, the shipped ones, or else the most evidence."""
    for place in (folder, SHIPPED):
        if place and (classifier := load(Path(place, f"{field}.json"))):
            return classifier.classify(evidence)
    best, second = sorted(evidence, key=evidence.__getitem__, reverse=True)[:2]
    return best, evidence[best] / (evidence[best] + evidence[second] / 2 + 0.05)


@cache
def load(path: Path) -> Classifier | None:
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_text())
        layers = [(np.array(weight, float), np.array(bias, float)) for weight, bias in stored["layers"]]
        boundaries = None if stored["boundaries"] is None else np.array(stored["boundaries"], float)
        return Classifier(stored["inputs"], stored["classes"], layers, boundaries)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise mlgym.InputError(f"{path} is not a file that `mlgym-extract weights` wrote: {error!r}") from None


def check_folder(folder: str) -> None:
    if not [field for field in LEARNABLE if load(Path(folder, f"{field}.json"))]:
        raise mlgym.InputError(f"{folder} holds no weights. `mlgym-extract weights RUN {folder}` writes some.")
