"""The part of a config that holds for a model that is not trained by gradients."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mlgym.config import schema
from mlgym.config.axes import Axis
from mlgym.config.graph import Ref
from mlgym.config.nodes import Checker
from mlgym.config.sweeps import Choose
from mlgym.config.tree import Map
from mlgym.core.builder import Builder
from mlgym.core.data_spec import DataSpec
from mlgym.core.job_config import Node, component_of
from mlgym.core.problems import NOWHERE

ESTIMATOR_KEYS = (
    *("data", "validation", "collator", "preprocess", "model", "post_processors"),
    *("loss", "metrics", "evaluator", "select", "track"),
)
"""What an estimator shares with other models. The loss only scores it."""


def estimator_defaults(checker: Checker) -> dict[str, Any]:
    """A value for every key of a job. The batch size is that in which stored models predict."""
    defaults = {key: schema.check_entry(key, None, NOWHERE, checker) for key in schema.JOB_KEYS}
    return defaults | {"epochs": 1, "batch_size": 8192, "precision": "float64", "optimizer": []}


def naming_axes(model: Any) -> Iterator[Axis]:
    """The sweeps that decide which component a written model names."""
    if isinstance(model, Axis) and not model.continuous:
        yield model
        for value in model.values:
            yield from naming_axes(value)
    elif isinstance(model, Ref | Map):
        yield from naming_axes(model.target if isinstance(model, Ref) else model.get("use"))


def chooses_estimator(model: Any, choose: Choose, checker: Checker) -> bool:
    """Whether the written model, with these choices, names an estimator."""
    while isinstance(model, Axis | Ref | Map):
        if isinstance(model, Axis):
            position = None if model.continuous else choose(model)
            model = None if position is None else model.values[int(position)]
        else:
            model = model.target if isinstance(model, Ref) else model.get("use")
    quiet = Checker(checker.base, [])
    component = quiet.component(model, NOWHERE, "model", nested=False) if isinstance(model, str) else None
    return component is not None and component.backend == "estimator"


def has_no_parameters(model: Node, checker: Checker) -> bool:
    """Asked only of a config without `epochs`. The data is not loaded yet, so the model is built for a stand-in."""
    if not component_of(model).is_built_in:
        for data in (DataSpec((8,), "regression"), DataSpec((8, 8), classes=(0, 1), positive=1)):
            with suppress(Exception):
                return not list(Builder(checker.base, data=data).build(model).parameters())
    return False
