"""The search space of a study: any choice of its swept values gives a checked config."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, cast

from mlgym.config import schema
from mlgym.config.axes import Axis
from mlgym.config.graph import Graph, Ref
from mlgym.config.nodes import Checker
from mlgym.config.sweeps import Choices, Choose, Reading, branches, check_size, grid, grid_size, reached, sample
from mlgym.config.tree import Map
from mlgym.config.without_epochs import (
    ESTIMATOR_KEYS,
    chooses_estimator,
    estimator_defaults,
    has_no_parameters,
    naming_axes,
)
from mlgym.core.job_config import JobConfig, component_of, digest
from mlgym.core.problems import refuse

EXPERIMENT_KEYS = ("data", "validation")


@dataclass(frozen=True)
class SweptConfig:
    """One config of the sweep. It gets its id from the plan, which knows the data and the code."""

    params: dict[str, Any]
    experiment_params: dict[str, Any]
    algorithm: str | None
    job_config: JobConfig
    choices: Choices = field(default_factory=dict)  # a stored one has none
    added: bool = False  # during the run


@dataclass(frozen=True)
class _Entry:
    value: Any
    params: dict[str, Any]  # the swept values in it
    digest: str


class Space:
    def __init__(self, graph: Graph, checker: Checker) -> None:
        self.graph, self.checker = graph, checker
        self.root = Map(graph.root.at, [entry for entry in graph.root.entries() if entry[0] in schema.JOB_KEYS])
        self.axes = [axis for value in self.root.values() for axis in graph.axes(value)]
        _check_links(self.axes)
        self._algorithm = _algorithm_axis(self.root)
        # Configs have most of their entries in common, so each is checked once.
        self._entries: dict[tuple[Any, ...], _Entry] = {}
        self._models_defaults: dict[tuple[str | None, str], Any] = {}
        self._rules_checked: set[tuple[str, ...]] = set()

    def grid_size(self) -> int:
        return grid_size(self.graph, self.root)

    def configs(self, trials: int | None, seed: int, repeats: int) -> list[SweptConfig]:
        """The whole grid, or `trials` at random for each experiment and algorithm."""
        found: dict[tuple[str, ...], SweptConfig] = {}
        for choices in self._choices(trials, seed, repeats):
            found.setdefault(*self.config(choices))
        return list(found.values())

    @cached_property
    def compared_axes(self) -> list[Axis]:
        """Experiments and algorithms are compared, not searched: each gets all of the trials."""
        axes = [axis for key in EXPERIMENT_KEYS for axis in self.graph.axes(self.root.get(key))]
        return [*axes, self._algorithm] if self._algorithm else axes

    @cached_property
    def examples(self) -> list[SweptConfig]:
        """Configs that hold all that a search may come to propose, so that it is checked and known beforehand."""
        firsts: Choices = {axis.key: 0.5 if axis.continuous else 0 for axis in self.axes}
        algorithms = list(branches(self.graph, self.root.get("model"))) or [{}]
        trained = next((found for found in algorithms if not self._is_estimator(firsts | found)), {})
        return [self.config(firsts | trained | found)[1] for found in branches(self.graph, self.root)]

    def _is_estimator(self, choices: Choices) -> bool:
        model = self.root.get("model")
        return self._may_be_estimator and chooses_estimator(model, partial(_choice, choices), self.checker)

    def walk(self, choose: Choose) -> Iterator[tuple[object, float]]:
        """The sweeps that have no effect on an estimator are not met on the way to one."""
        keys: Iterable[str] = self.root
        if self._may_be_estimator and chooses_estimator(self.root.get("model"), choose, self.checker):
            keys = self._estimator_keys
        for key in keys:
            yield from reached(self.graph, self.root[key], choose)

    @cached_property
    def _may_be_estimator(self) -> bool:
        """The model is then chosen first. Otherwise the order of the sweeps stays as written."""
        model = self.root.get("model")
        options = grid(partial(reached, self.graph, model), {axis.key for axis in naming_axes(model)})
        return any(chooses_estimator(model, partial(_choice, choices), self.checker) for choices in options)

    @cached_property
    def _estimator_keys(self) -> list[str]:
        """A swept loss is there to train other models, unless it moves with the model or the data."""
        keys = [key for key in self.root if key in ESTIMATOR_KEYS]
        others = {axis.key for key in keys if key != "loss" for axis in self.graph.axes(self.root[key])}
        is_tuned = any(axis.key not in others for axis in self.graph.axes(self.root.get("loss")))
        return [key for key in keys if key != "loss" or not is_tuned]

    def config(self, choices: Choices) -> tuple[tuple[str, ...], SweptConfig]:
        """It comes after a key, which is equal for choices that come to the same thing."""
        is_estimator = self._is_estimator(choices)
        keys = self._estimator_keys if is_estimator else list(self.root)
        swept = {key: self._entry(key, choices) for key in keys if key not in self._fixed}
        fixed = self._fixed_for_estimators if is_estimator else self._fixed
        job_config = cast(JobConfig, fixed | {key: entry.value for key, entry in swept.items()})
        if not is_estimator:
            self._check_training(job_config)
        if job_config["model"]:
            self._fill_in_from_model(job_config, swept["model"].digest if "model" in swept else None)
        in_rules = tuple(entry.digest for key, entry in swept.items() if key not in ("optimizer", "model", "loss"))
        in_rules += (str(is_estimator),)
        if in_rules not in self._rules_checked:
            self._rules_checked.add(in_rules)
            schema.check_rules(job_config, self.root, self.checker)
        params: dict[str, Any] = {}
        experiment_params: dict[str, Any] = {}
        for key, entry in swept.items():
            params |= entry.params
            if key in EXPERIMENT_KEYS:
                experiment_params |= entry.params
        axis = self._algorithm
        algorithm = str(axis.labels[int(choices[axis.key])]) if axis else None
        if not axis and self.graph.root.get("ensemble") and job_config["model"]:  # to be told from the ensemble
            algorithm = component_of(job_config["model"]).variant
        digests = tuple(entry.digest for entry in swept.values())
        return digests, SweptConfig(params, experiment_params, algorithm, job_config, choices)

    def _fill_in_from_model(self, job_config: JobConfig, model: str | None) -> None:
        entries = cast(dict[str, Any], job_config)
        for key in schema.CHOSEN_BY_MODEL:
            if entries[key] is None:
                if (model, key) not in self._models_defaults:
                    self._models_defaults[model, key] = schema.models_default(job_config["model"], key, self.checker)
                entries[key] = self._models_defaults[model, key]

    @cached_property
    def _fixed(self) -> dict[str, Any]:
        """The entries that hold no sweep."""
        root = self.root
        keys = [key for key in schema.JOB_KEYS if id(root.get(key)) not in self.graph.varying]
        return {key: schema.check_entry(key, root.get(key), root.where.get(key, root.at), self.checker) for key in keys}

    @cached_property
    def _fixed_for_estimators(self) -> dict[str, Any]:
        shared = {key: value for key, value in self._fixed.items() if key in ESTIMATOR_KEYS}
        return estimator_defaults(self.checker) | shared

    def _check_training(self, job_config: JobConfig) -> None:
        root, model = self.root, job_config["model"]
        if not job_config["optimizer"]:
            self.checker.note(root.where.get("optimizer", root.at), "The list of optimizers is empty.")
        if root.get("epochs") is None and (model or root.get("model") is None):
            if model and not self.checker.problems and has_no_parameters(model, self.checker):
                job_config["epochs"] = 1
            else:
                schema.note_missing("epochs", self.graph.root, self.checker)

    def _entry(self, key: str, choices: Choices) -> _Entry:
        written, at = self.root[key], self.root.where[key]
        variant = (key, *reached(self.graph, written, lambda axis: choices[axis.key]))
        if variant not in self._entries:
            reading = Reading(self.graph, choices)
            value = schema.check_entry(key, *reading.value(written, at), self.checker)
            self._entries[variant] = _Entry(value, reading.params, digest(value))
            if value is None and key in (*schema.REQUIRED, "epochs") and not self.checker.problems:
                self.checker.note(at, f"The config needs '{key}' at every point of the sweep.")
        return self._entries[variant]

    def _choices(self, trials: int | None, seed: int, repeats: int) -> Iterator[Choices]:
        graph, root = self.graph, self.root
        listed = self.axes if trials is None else self.compared_axes
        for axis in listed:
            if axis.continuous:
                message = "This range needs `num`, the number of values. Only a random or TPE search draws from one."
                raise refuse(axis.at, message)
        only = None if trials is None else {axis.key for axis in listed}
        check_size(grid_size(graph, root, only) * (trials or 1) * repeats, root.at)
        for count, choices in enumerate(grid(self.walk, only), 1):
            check_size(count, root.at)
            yield from [choices] if trials is None else sample(self.walk, choices, trials, seed)


def _choice(choices: Choices, axis: Axis) -> float | None:
    return choices.get(axis.key)


def _check_links(axes: list[Axis]) -> None:
    first: dict[object, Axis] = {}
    for axis in axes:
        other = first.setdefault(axis.key, axis)
        if len(axis.values) != len(other.values):
            counts = f"{len(axis.values)} values here and {len(other.values)} at {other.at}"
            raise refuse(axis.at, f"Sweeps that move together need equally many values: '{axis.link}' has {counts}.")


def _algorithm_axis(root: Map) -> Axis | None:
    model = root.get("model")
    while isinstance(model, Ref):
        model = model.target
    axis = model.get("use") if isinstance(model, Map) else model
    return axis if isinstance(axis, Axis) else None
