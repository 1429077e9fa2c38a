"""Writes a config that holds Python objects as plain data, in which each of them goes by a component's name."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal

from mlgym.config.given import Registrar, is_definition, registered_name
from mlgym.config.keys import NODE_LISTS, NODES
from mlgym.config.tree import MAX_DEPTH, Map, Seq
from mlgym.core.errors import InputError
from mlgym.core.given import Given
from mlgym.core.registry import components, module_of
from mlgym.core.signatures import CALLED_WITH

Owner = Literal["built in", "named", "given"]  # how the config has the component that a setting belongs to

_KINDS = {key: kind for key, (kind, _) in (NODES | NODE_LISTS).items()} | {"search": "search"}
_NESTING_KINDS = ("data", "model", "loss")  # a node within one of these is of the same kind
_TORCH_LOSSES = {"CrossEntropyLoss": "cross_entropy", "MSELoss": "mse", "L1Loss": "mae", "HuberLoss": "huber"}


def without_objects(config: Any, overrides: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """What is plain already stays as it is, and so does the path of a file."""
    writer = _Writer()
    if isinstance(config, Mapping) and not isinstance(config, Map):
        writer.referred_kinds = dict(_referred_kinds(config))
        config = {key: writer.entry(key, value) for key, value in config.items()}
    return config, {path: writer.override(path, value) for path, value in overrides.items()}


def _referred_kinds(config: Mapping[Any, Any]) -> Iterator[tuple[str, str]]:
    """A node under `components` has the kind of the top-level key that refers to it."""
    for key, kind in _KINDS.items():
        value = config.get(key)
        for node in value if isinstance(value, list) else [value]:
            if isinstance(node, Mapping) and isinstance(node.get("ref"), str):
                yield node["ref"], kind


def _is_plain(value: Any) -> bool:
    is_numpy_number = type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()
    return value is None or is_numpy_number or isinstance(value, str | int | float | range | os.PathLike | Map | Seq)


def _is_rows(value: Any) -> bool:
    """Whether it is something that a data component may return."""
    if _is_plain(value) or is_definition(value):
        return False
    if isinstance(value, Mapping):
        return bool(value) and not value.keys() & {"use", "sweep", "ref"} and all(map(_is_rows, value.values()))
    if isinstance(value, list | tuple):
        is_pair = len(value) == 2 and not any(_is_plain(part) or isinstance(part, Mapping) for part in value)
        return is_pair and (isinstance(value, tuple) or hasattr(value[0], "shape"))
    is_dataset = hasattr(value, "__len__") and hasattr(value, "__getitem__") and not hasattr(value, "tolist")
    return (is_dataset and not hasattr(value, "columns")) or hasattr(value, "splits")


class _Writer:
    def __init__(self) -> None:
        self.registrar, self.depth = Registrar(), 0
        self.referred_kinds: dict[str, str] = {}

    def entry(self, key: Any, value: Any) -> Any:
        if key in _KINDS:
            return self.node(value, _KINDS[key])
        if key != "components" or _is_plain(value) or not isinstance(value, Mapping):
            return value
        return {name: self._declared(item, self.referred_kinds.get(name)) for name, item in value.items()}

    def _declared(self, value: Any, kind: str | None) -> Any:
        return self.node(value, kind) if kind else self.setting(value, "part", owner="named")

    def override(self, path: str, value: Any) -> Any:
        key, *rest = path.split(".")
        if key in _KINDS and rest and not rest[-1].isdecimal() and rest[-1] != "use":
            return self.setting(value, _KINDS[key], owner="built in" if key == "data" else "named")
        return self.entry(key, value)

    def _within(self, value: Any, write: Callable[[Any], Any]) -> Any:
        """A list or a mapping. Of a sweep, only its values are written so."""
        if self.depth > MAX_DEPTH:  # reading the tree refuses it
            return value
        self.depth += 1
        try:
            if not isinstance(value, Mapping):
                return [write(item) for item in value]
            if "sweep" in value:
                listed = [key for key in ("sweep", "values") if isinstance(value.get(key), list | tuple)]
                return {**value, **{key: self._within(value[key], write) for key in listed}}
            return {key: write(item) for key, item in value.items()}
        finally:
            self.depth -= 1

    def node(self, value: Any, kind: str) -> Any:
        """Where a component is expected."""
        if _is_plain(value):
            return value
        if kind == "data" and _is_rows(value):
            rows = tuple(value) if isinstance(value, list) else value
            return self.registrar.add(kind, Given("The data", rows), "rows")
        if isinstance(value, partial) and not value.args:
            return self.node({"use": value.func, **value.keywords}, kind)
        if isinstance(value, list | tuple) or (isinstance(value, Mapping) and "sweep" in value):
            return self._within(value, partial(self.node, kind=kind))
        written = self._written(value if isinstance(value, Mapping) else {"use": value}, kind)
        return written["use"] if list(written) == ["use"] and not isinstance(value, Mapping) else written

    def _written(self, node: Mapping[Any, Any], kind: str) -> dict[Any, Any]:
        settings, use = {key: item for key, item in node.items() if key != "use"}, node.get("use")
        owner = _owner(kind, use)
        if kind == "data" and owner == "built in" and use in ("table", "arrays") and "path" not in settings:
            settings = self._with_rows_as_path(use, settings)
        if isinstance(use, Mapping):  # a sweep
            use = self.node(use, kind)
        elif not _is_plain(use) and not isinstance(use, list | tuple):
            use = self._component(use, kind, settings)
        settings = self._within(settings, partial(self.setting, kind=kind, owner=owner))
        return {"use": use, **settings} if "use" in node else settings

    def _with_rows_as_path(self, use: str, settings: dict[Any, Any]) -> dict[Any, Any]:
        """`table` takes a `frame`, and `arrays` takes `x`, `y` and the others by name, in place of a file."""
        if use == "table":
            return {"path" if key == "frame" else key: item for key, item in settings.items()}
        known = components()["data/arrays"].signature.settings
        arrays = {str(key).lower(): item for key, item in settings.items() if key not in known and not _is_plain(item)}
        others = {key: item for key, item in settings.items() if str(key).lower() not in arrays}
        return others | ({"path": Given("The config", arrays)} if arrays else {})

    def _component(self, value: Any, kind: str, settings: dict[Any, Any]) -> str:
        """Gives its variant. A trait that was written among the `settings` is taken out of them."""
        if name := registered_name(value, kind):
            return name
        _refuse_if_misplaced(value, kind)
        traits = {}
        if kind in ("metric", "evaluator") and "higher_is_better" in settings:
            traits["higher_is_better"] = settings.pop("higher_is_better")
        if _is_called_directly(value, kind, settings):
            traits["called_directly"] = True
        variant = self.registrar.add(kind, value, **traits)
        if kind == "metric" and getattr(value, "__name__", "").isidentifier() and variant != value.__name__:
            settings.setdefault("name", value.__name__)
        return variant

    def setting(self, value: Any, kind: str, owner: Owner) -> Any:
        """Within a component of this kind. One that is named takes arrays as lists, as it would from a file."""
        if _is_plain(value):
            return value
        is_part = (kind == "data" and _is_rows(value)) or (kind == "loss" and callable(value))
        if (is_part and owner == "built in") or (isinstance(value, Mapping) and "use" in value):
            return self._nested(value, kind if kind in _NESTING_KINDS else "part")
        if isinstance(value, Mapping) or type(value) in (list, tuple):
            return self._within(value, partial(self.setting, kind=kind, owner=owner))
        if owner != "given" and hasattr(value, "tolist") and (kind != "data" or value.ndim < 2):
            return value
        if isinstance(value, Given):
            name = self.registrar.add("object", value, "arrays", unwrapped=False)
        elif kind == "data" and (hasattr(value, "shape") or _is_rows(value)):
            rows = Given("The data frame", value)
            name = self.registrar.add("object", rows, type(value).__name__, unwrapped=owner != "built in")
        else:
            name = self.registrar.add("object", value)
        return {"use": f"object/{name}"}

    def _nested(self, value: Any, kind: str) -> Any:
        written = self.node(value, kind)
        written = written if isinstance(written, dict) else {"use": written}
        use = value.get("use", value) if isinstance(value, Mapping) else value
        was_named = _is_plain(use) or (isinstance(use, Mapping) and not _is_rows(use))
        return written if was_named else written | {"use": f"{kind}/{written['use']}"}


def _owner(kind: str, use: Any) -> Owner:
    if not isinstance(use, str):
        return "named" if use is None else "given"
    component = components().get(f"{kind}/{use}") if kind in ("data", "loss") else None
    return "built in" if component and module_of(component.factory).startswith("mlgym.") else "named"


def _is_called_directly(value: Any, kind: str, settings: Mapping[Any, Any]) -> bool:
    """A function that needs just the arguments of its kind is the component itself, whatever it calls them."""
    if kind not in CALLED_WITH or not inspect.isfunction(value):
        return False
    count = CALLED_WITH[kind][1]
    first = list(inspect.signature(value).parameters.values())[:count]
    return len(first) == count and all(p.default is p.empty and p.name not in ("data", *settings) for p in first)


def _refuse_if_misplaced(value: Any, kind: str) -> None:
    definition = value if is_definition(value) else type(value)
    module, name = str(definition.__module__), definition.__name__
    if kind == "data" and not is_definition(value):
        hint = " For a data frame, write {'use': 'table', 'frame': frame, 'target': …}." * hasattr(value, "columns")
        raise InputError(f"`data` takes (x, y), a dataset, or a dict of those by split, and not a {name}.{hint}")
    if kind == "loss" and module in ("torch.nn.modules.loss", "torch.nn.functional"):
        example = _TORCH_LOSSES.get(name, "cross_entropy")
        raise InputError(
            f"torch's {name} cannot be the loss. Name a built-in one, such as '{example}', or give a function of "
            "(predictions, batch) that returns one value for each row."
        )
    if kind in ("optimizer", "scheduler") and not is_definition(value):
        raise InputError(f"Each job builds its own {kind}. Give the class, as in {{'use': {name}, …}}.")
    if kind == "metric" and module.startswith("sklearn."):
        raise InputError(
            f"A metric takes (predictions, targets), where the predictions are a dict. Call {name} in such a function."
        )
