"""An estimator as a module, so that it is built, scored, stored and loaded as any other model is."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlgym.backends import estimator_files
from mlgym.backends.estimator import trees
from mlgym.backends.estimator.outputs import from_decisions, from_probabilities, from_values, with_all_classes
from mlgym.config.user_code.sources import is_users_module
from mlgym.core.batch import Predictions
from mlgym.core.builder import CONVERTERS
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, Misfit
from mlgym.core.estimators import is_estimator
from mlgym.core.job_config import component_of
from mlgym.core.registry import Component
from mlgym.core.task import MULTILABEL, REGRESSION, UNKNOWN
from mlgym.data.labels import find_class
from mlgym.scoring.outputs import binary_positive, complete
from mlgym.scoring.thresholds import acceptance_threshold

# Their `predict` is the likeliest class, and asking for it would double the time.
_PREDICT_THE_LIKELIEST = ("RandomForestClassifier", "HistGradientBoostingClassifier", "LGBMClassifier")


@dataclass
class _Holder:
    """The walk over a module's Python state does not enter MLgym's own objects."""

    estimator: Any
    trusted: list[Any]
    threshold: float | None = None  # the lowest `score` of a known row, in a multi-class open set


class EstimatorModel(nn.Module):
    in_target_units = True

    def __init__(self, estimator: Any, data: DataSpec, trusted: list[Any]) -> None:
        super().__init__()
        self.data, self.holder = data, _Holder(estimator, [*_code_in(estimator), *trusted])

    @property
    def estimator(self) -> Any:
        """It takes preprocessed rows, and its classes are positions in `data.classes`."""
        return self.holder.estimator

    @property
    def _decides_by_distance(self) -> bool:
        """Then `decision_function` says all: the label, and how near a row is to any class."""
        return getattr(self.estimator, "decides_by_distance", False)

    def check(self) -> None:
        """Raises for what shows without fitting."""
        from sklearn.base import is_classifier, is_regressor

        regresses = self.data.task_type is REGRESSION
        if not self.data.n_targets:
            raise Misfit("An estimator needs a target, and the data has none.")
        with suppress(AttributeError):  # it has no tags
            if is_classifier(self.estimator) if regresses else is_regressor(self.estimator):
                kind = "classifier" if regresses else "regressor"
                raise Misfit(f"{type(self.estimator).__name__} is a {kind}, and the task is {self.data.task}.")
        try:
            self._adapted_settings(seed=0)
            for part in [self.estimator, *self.estimator.get_params().values()]:
                if not isinstance(part, type) and hasattr(part, "_parameter_constraints"):
                    part._validate_params()
        except ValueError as error:
            raise Misfit(str(error)) from None

    def fit(self, x: Any, y: np.ndarray, seed: int) -> None:
        from sklearn.base import clone
        from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
        from sklearn.utils import get_tags

        # A copy, since a factory may give one object to every job.
        estimator = clone(self.estimator).set_params(**self._adapted_settings(seed))
        if y.ndim > 1 and hasattr(estimator, "__sklearn_tags__"):  # else there is one estimator for each target
            tags = get_tags(estimator)
            if self.data.task_type is MULTILABEL:
                takes_all = tags.classifier_tags and tags.classifier_tags.multi_label
                estimator, y = estimator if takes_all else MultiOutputClassifier(estimator), y.astype(np.int64)
            elif not tags.target_tags.multi_output:
                estimator = MultiOutputRegressor(estimator)
        estimator.fit(as_features(x), y)
        self.holder.estimator = estimator

    def fit_threshold(self, x: Any, y: Tensor) -> None:
        """On the validation rows of a multi-class open set."""
        self.holder.threshold = acceptance_threshold(complete(self(x), self.data)["score"], y != UNKNOWN).item()

    def _adapted_settings(self, seed: int) -> dict[str, Any]:
        """The job's seed where none is set, and positions for the labels that a setting names."""
        settings: dict[str, Any] = {}
        for path, value in self.estimator.get_params().items():
            name = path.rpartition("__")[2]
            if name == "random_state" and value is None:
                settings[path] = seed
            elif name == "class_weight" and isinstance(value, dict) and self.data.task_type.has_classes:
                settings[path] = {self._position(label, name): weight for label, weight in value.items()}
            elif path == "constant" and value is not None and self.data.task_type.has_classes:
                settings[path] = self._position(value, name)
        return settings

    def _position(self, label: Any, setting: str) -> int:
        return self.data.classes.index(find_class(label, self.data.classes, setting))

    def forward(self, x: Any) -> Predictions:
        return self.interpret(self.answers(x))

    def answers(self, x: Any) -> dict[str, Tensor]:
        """What the library says: `value`, or some of `probabilities`, `label` and `decisions`."""
        estimator, x = self.estimator, as_features(x)
        if self.data.task_type is REGRESSION:
            methods = {"value": "predict"}
        elif self.data.task_type is MULTILABEL:
            return _labels_answers(estimator, x)
        elif type(estimator).__name__ in _PREDICT_THE_LIKELIEST:
            methods = {"probabilities": "predict_proba"}
        elif self._decides_by_distance:
            methods = {"decisions": "decision_function"}
        else:
            methods = {"probabilities": "predict_proba", "label": "predict", "decisions": "decision_function"}
        return {
            name: torch.from_numpy(np.array(getattr(estimator, method)(x), np.int64 if name == "label" else np.float64))
            for name, method in methods.items()
            if hasattr(estimator, method)
        }

    def interpret(self, answers: dict[str, Tensor]) -> Predictions:
        """In torch alone, so that it can be traced."""
        data, decisions = self.data, answers.get("decisions")
        if "value" in answers:
            return from_values(answers["value"])
        if data.task_type is MULTILABEL:
            return (
                {"logits": decisions} if decisions is not None else from_probabilities(answers["probabilities"], data)
            )
        classes = [int(position) for position in getattr(self.estimator, "classes_", range(data.n_classes))]
        if "probabilities" in answers:
            columns = answers["probabilities"][:, : len(classes)]  # LightGBM gives two for one class
            outputs = from_probabilities(with_all_classes(columns, classes, data), data)
        elif decisions is not None:
            outputs = from_decisions(decisions, classes, data)
        else:
            outputs = from_probabilities(
                nn.functional.one_hot(answers["label"].flatten(), data.n_classes).double(), data
            )
        if decisions is not None and decisions.ndim == 1 and (positive := binary_positive(data)) is not None:
            outputs["score"] = decisions if positive else -decisions  # it still ranks where probabilities round to 1
        elif decisions is not None and data.open_set and self._decides_by_distance:
            outputs["score"] = decisions.amax(1)  # a softmax would hide that a row is far from all classes
        if "label" in answers:
            outputs["label"] = answers["label"].flatten()
        return outputs | self._rejection(outputs) if data.open_set else outputs

    def _rejection(self, outputs: Predictions) -> Predictions:
        outputs, threshold = complete(outputs, self.data), self.holder.threshold
        if self.data.positive is not None:
            return {"reject": outputs["label"] != self.data.positive}
        return {} if threshold is None else {"reject": outputs["score"] < threshold}

    def get_extra_state(self) -> dict[str, Any]:
        return {"skops": estimator_files.dumps(trees.packed(self.estimator)), "threshold": self.holder.threshold}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.holder.estimator = trees.unpacked(estimator_files.loads(state["skops"], self.holder.trusted))
        self.holder.threshold = state.get("threshold")


def as_features(x: Any) -> Any:
    """Rows by features, or a list of texts. It is a copy, which an estimator may change."""
    if isinstance(x, Tensor):
        return x.detach().reshape(len(x), -1).cpu().numpy().astype(np.float64)
    if isinstance(x, list | tuple | np.ndarray) and all(isinstance(sample, str) for sample in x):
        return list(x)
    raise InputError(f"An estimator takes a batch of numbers or of texts, not a {type(x).__name__}.")


def _labels_answers(estimator: Any, x: Any) -> dict[str, Tensor]:
    """With a column for each label."""
    if hasattr(estimator, "predict_proba"):
        name, values = "probabilities", estimator.predict_proba(x)
        if isinstance(values, list):  # for each label, a column for each value that it had in training
            pairs = zip(values, estimator.classes_, strict=True)
            values = np.stack([columns[:, : len(seen)] @ (np.asarray(seen) == 1) for columns, seen in pairs], 1)
    elif hasattr(estimator, "decision_function"):
        name, values = "decisions", estimator.decision_function(x)
    else:
        name, values = "probabilities", estimator.predict(x)
    return {name: torch.from_numpy(np.array(values, np.float64))}


def _code_in(estimator: Any) -> Iterator[Any]:
    """The classes and functions of the estimator as built, and the classes in the user's files that define those."""
    for part in [estimator, *estimator.get_params().values()]:
        code = part if inspect.isfunction(part) or inspect.isclass(part) else type(part)
        if code.__module__ != "builtins":
            yield code
            module = sys.modules.get(code.__module__)
            if module and is_users_module(vars(module)):
                classes = filter(inspect.isclass, list(vars(module).values()))
                yield from (kind for kind in classes if kind.__module__ == code.__module__)


def _as_module(built: Any, node: Mapping[str, Any], parent: Component | None, injected: dict[str, Any]) -> Any:
    if parent is not None:  # a part of another component, which gets it as it is
        return built
    component = component_of(node)
    if is_estimator(built) != (component.backend == "estimator"):
        right = "estimator" if is_estimator(built) else "torch"
        raise Misfit(f'It returns a {type(built).__name__}. Register it with backend="{right}".')
    if not is_estimator(built):
        return built
    return EstimatorModel(built, injected["data"], list(component.trait("trusted_types", ())))


CONVERTERS["model"] = _as_module
