"""Estimators go through their libraries' converters. In the traced torch code, a placeholder stands for each."""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from mlgym.backends.estimator.model import EstimatorModel
from mlgym.core.extras import require
from mlgym.inference.export.graph import ML, ML_OPSET, OPSET, PLACEHOLDERS, Graph, NotExportable

VOTE_GRID = 2.0**20


class Placeholders:
    def __init__(self, models: list[EstimatorModel]) -> None:
        self.models = models
        self.examples: dict[int, tuple[int, dict[str, Tensor]]] = {}  # each one's number of inputs, and its answers

    @contextmanager
    def answering(self, how: Any) -> Iterator[None]:
        """`how` is `note_example` for a real pass, and then `placeholder` for the traced one."""
        try:
            for number, model in enumerate(self.models):
                vars(model)["answers"] = partial(how, number)
            yield
        finally:
            for model in self.models:
                vars(model).pop("answers", None)

    def note_example(self, number: int, x: Tensor) -> dict[str, Tensor]:
        answers = EstimatorModel.answers(self.models[number], x)
        if "probabilities" in answers:
            answers.pop("decisions", None)  # they only refine the score, which is not exported
        if _is_ridge_classifier(self.models[number].estimator):
            answers.pop("label", None)
        self.examples[number] = x[0].numel(), answers
        return answers

    def placeholder(self, number: int, x: Tensor) -> dict[str, Tensor]:
        width, answers = self.examples[number]
        if _is_dummy(self.models[number].estimator):
            return {name: value[:1].expand(x.shape[0], *value.shape[1:]) for name, value in answers.items()}
        outputs = torch.onnx.ops.symbolic_multi_out(
            f"{PLACEHOLDERS}::Estimator",
            [x.reshape(x.shape[0], width).double()],
            {"number": number},
            dtypes=[value.dtype for value in answers.values()],
            shapes=[(x.shape[0], *value.shape[1:]) for value in answers.values()],
            version=1,
        )
        return dict(zip(answers, outputs, strict=True))

    def kind(self, model: EstimatorModel) -> Hashable:
        """Equal for estimators with the same torch code around their placeholders. None if that has fitted numbers."""
        if model.data.open_set or _is_dummy(model.estimator):
            return None
        answers = self.examples[self.models.index(model)][1]
        shapes = tuple((name, value.shape) for name, value in answers.items())
        return shapes, repr(getattr(model.estimator, "classes_", None))

    def fill(self, graph: Graph, node: onnx.NodeProto, model: Any = None) -> list[str]:
        """Adds the nodes that a placeholder stands for, or those of another `model`, and gives its outputs."""
        number = helper.get_node_attr_value(node, "number") if model is None else self.models.index(model)
        (width, answers), estimator = self.examples[number], self.models[number].estimator
        if type(estimator).__name__ in ("MultiOutputRegressor", "MultiOutputClassifier"):
            columns = [_target_column(graph, part, node.input[0], width) for part in estimator.estimators_]
            converted = [graph.op("Concat", *columns, axis=1)]
        else:
            converted = _include(graph, estimator, node.input[0], width)
            if isinstance(getattr(estimator, "classes_", None), list):  # a forest, with two classes for each label
                by_label = (
                    graph.op("Gather", converted[-1], graph.constant(label)) for label in range(len(estimator.classes_))
                )
                columns = [_of_class_1(graph, *pair) for pair in zip(by_label, estimator.classes_, strict=True)]
                converted = [graph.op("Concat", *columns, axis=1)]
        outputs = []
        for name, example in answers.items():
            value = converted[0 if name == "label" else -1]
            if name == "decisions" and example.ndim == 1:  # for two classes, some converters add its negative
                value = graph.op("Gather", value, graph.constant(-1), axis=1)
            value = graph.op("Reshape", value, graph.constant([-1, *example.shape[1:]]))
            outputs.append(graph.cast(value, example.numpy().dtype))
        return outputs


def _is_ridge_classifier(estimator: Any) -> bool:
    """Its decisions are a linear regression's values, and its label is that of the largest."""
    return type(estimator).__name__ in ("RidgeClassifier", "RidgeClassifierCV")


def _is_dummy(estimator: Any) -> bool:
    return type(getattr(estimator, "estimator", estimator)).__module__ == "sklearn.dummy"


def _target_column(graph: Graph, estimator: Any, x: str, width: int) -> str:
    """Of an estimator for one of several targets or labels."""
    output = graph.cast(_include(graph, estimator, x, width)[-1], np.float64)
    return _of_class_1(graph, output, estimator.classes_) if hasattr(estimator, "classes_") else output


def _of_class_1(graph: Graph, columns: str, classes: np.ndarray) -> str:
    """The last column, or a constant where the training rows had only one class."""
    column = graph.cast(graph.op("Gather", columns, graph.constant([-1]), axis=1), np.float64)
    if len(classes) > 1:
        return column
    return graph.op("Expand", graph.constant(float(classes[0])), graph.op("Shape", column))


def _include(graph: Graph, estimator: Any, x: str, width: int) -> list[str]:
    model, dtype = _converted(estimator, width)
    trees = [node for node in model.graph.node if node.op_type.startswith("TreeEnsemble")]
    thresholds = _float64_thresholds(estimator)
    for node in trees:
        if thresholds:
            _set_thresholds(node, thresholds)
        # ONNX Runtime sums the trees in the type of their input.
        wide = f"{node.output[0]} input"
        cast = helper.make_node("Cast", [node.input[0]], [wide], to=onnx.TensorProto.DOUBLE)
        node.input[0] = wide
        model.graph.node.insert(list(model.graph.node).index(node), cast)
    outputs = graph.include(model, x if thresholds and not _trees_of(estimator) else graph.cast(x, dtype))
    if type(estimator).__name__ in ("RandomForestClassifier", "ExtraTreesClassifier"):  # so that a tied vote stays tied
        grid = graph.constant(VOTE_GRID, np.float32)
        outputs[-1] = graph.op("Div", graph.op("Round", graph.op("Mul", outputs[-1], grid)), grid)
    return outputs


def _converted(estimator: Any, width: int) -> tuple[onnx.ModelProto, Any]:
    """With the type of its input. Only the converters of linear models are reliable in float64."""
    if hasattr(estimator, "onnx_model"):
        return estimator.onnx_model(), np.float64
    is_lightgbm = type(estimator).__module__.startswith("lightgbm")
    require("Exporting an estimator", "onnxmltools" if is_lightgbm else "skl2onnx")
    is_linear = type(estimator).__module__.startswith("sklearn.linear_model")
    for dtype in [np.float64] * is_linear + [np.float32]:
        try:
            with warnings.catch_warnings(action="ignore"):
                return (_from_lightgbm if is_lightgbm else _from_scikit_learn)(estimator, width, dtype), dtype
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:200]
    raise NotExportable(f"no converter takes its {type(estimator).__name__}. {cause}")


def _from_scikit_learn(estimator: Any, width: int, dtype: Any) -> onnx.ModelProto:
    from skl2onnx import to_onnx
    from sklearn.linear_model import Ridge

    if _is_ridge_classifier(estimator):  # its converter lacks float64 and several labels
        fitted = {name: getattr(estimator, name) for name in ("coef_", "intercept_", "n_features_in_")}
        estimator = Ridge()
        vars(estimator).update(fitted)
    options = {"zipmap": False} if hasattr(estimator, "classes_") else None
    return to_onnx(estimator, np.zeros((1, width), dtype), target_opset={"": OPSET, ML: ML_OPSET}, options=options)


def _from_lightgbm(estimator: Any, width: int, dtype: Any) -> onnx.ModelProto:
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    return convert_lightgbm(estimator, initial_types=[("x", FloatTensorType([None, width]))], zipmap=False)


def _set_thresholds(node: onnx.NodeProto, thresholds: dict[tuple[int, float], float]) -> None:
    attributes = {attribute.name: attribute for attribute in node.attribute}
    splits = zip(attributes["nodes_featureids"].ints, attributes["nodes_values"].floats, strict=True)
    exact = np.array([thresholds.get(split, split[1]) for split in splits], np.float64)
    node.attribute.remove(attributes["nodes_values"])
    node.attribute.append(helper.make_attribute("nodes_values_as_tensor", numpy_helper.from_array(exact)))


def _trees_of(estimator: Any) -> list[Any]:
    """Those of a forest. Unlike boosting, it rounds its inputs to float32."""
    is_forest = type(estimator).__name__.startswith(("RandomForest", "ExtraTrees"))
    return [part.tree_ for part in estimator.estimators_] if is_forest else []


def _float64_thresholds(estimator: Any) -> dict[tuple[int, float], float]:
    """Of trees, by feature and by the float32 that a converter makes of them.

    They lie halfway between two values, which is where a third often lies. Rounded, they would send it the other way.
    """
    splits = [
        split
        for tree in _trees_of(estimator)
        for split in zip(tree.feature.tolist(), tree.threshold.tolist(), strict=True)
    ]
    if type(estimator).__name__.startswith("HistGradientBoosting"):
        nodes = np.concatenate([tree.nodes for trees in estimator._predictors for tree in trees])
        splits = nodes[nodes["is_leaf"] == 0][["feature_idx", "num_threshold"]].tolist()
    elif hasattr(estimator, "booster_"):
        pending = [tree["tree_structure"] for tree in estimator.booster_.dump_model()["tree_info"]]
        while pending:
            if isinstance((split := pending.pop()).get("threshold"), float | int):
                splits.append((split["split_feature"], split["threshold"]))
            pending += [split[side] for side in ("left_child", "right_child") if side in split]
    with np.errstate(over="ignore"):
        return {(feature, float(np.float32(threshold))): threshold for feature, threshold in splits}
