"""One job's config as plain JSON, with every default filled in. The log stores it under the key `blueprint`."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NotRequired, TypedDict, cast

import orjson

from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError
from mlgym.core.problems import NOWHERE, Location
from mlgym.core.registry import Component, components

ENSEMBLE = "ensemble"
"""The algorithm that ensembles are reported as."""


class ComponentNode(TypedDict):
    """A component by its key, `kind/variant`. Its settings are further entries, which `dereferenced` gives."""

    use: str


class Reference(TypedDict):
    """A node that is built once for each job, however often it is referred to, or a `part` of what was built."""

    ref: str
    node: "Node"
    part: list[str]


Node = ComponentNode | Reference


class WeightSource(TypedDict):
    """One entry of `init_from`."""

    path: str
    job: str | None
    parameters: list[str] | None
    exclude: list[str]
    rename: dict[str, str]
    preprocess: NotRequired[bool]
    key: NotRequired[str]  # of the run's own copy of the chosen tensors, once they are read


class JobConfig(TypedDict):
    epochs: int
    batch_size: int
    batches_per_epoch: int | None
    drop_last: bool
    accumulate: int
    clip_norm: float | None
    precision: Literal["float32", "float64", "bfloat16"]
    select: str
    track: list[str]
    data: Node
    model: Node
    loss: Node
    validation: Node
    sampler: Node
    scheduler: Node | None
    early_stopping: Node | None
    checkpointing: Node
    collator: Node | None
    trainer: Node | None
    evaluator: Node | None
    preprocess: list[Node]
    optimizer: list[Node]
    metrics: list[Node]
    post_processors: list[Node]
    # Runs of format 1 lack these.
    callbacks: NotRequired[list[Node]]
    init_from: NotRequired[list[WeightSource] | None]
    select_from: NotRequired[int | Literal["last"] | None]


class LocatedNode(dict[str, Any]):
    """A node with the line that it came from. The line is not stored."""

    def __init__(self, at: Location = NOWHERE, **entries: Any) -> None:
        super().__init__(entries)
        self.at = at

    def fill_default(self, name: str, default: Any) -> None:
        try:  # noqa: SIM105 (`suppress` costs more than the work, for each setting of each job)
            self[name] = encode(default)
        except TypeError:  # a default that is not plain data stays with the component
            pass


def entry(job_config: JobConfig, key: str) -> Any:
    """For a key that is only known at run time."""
    return cast("Mapping[str, Any]", job_config).get(key)  # in quotes, since building the type is slow


def encode(value: Any) -> Any:
    """Plain data as JSON, which lacks infinity and keys other than strings."""
    if type(value) in (str, int, bool, type(None)):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"@float": str(value)}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key not in ("use", "ref") for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"@pairs": [[key, encode(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    raise TypeError(f"{type(value).__name__} is not plain data")


def digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]


def dereferenced(node: Mapping[str, Any]) -> Mapping[str, Any]:
    """A node's `use` and its settings. For a reference, those of the node that it stands for."""
    return dereferenced(node["node"]) if "ref" in node else node


def location_of(node: Mapping[str, Any]) -> Location:
    return getattr(dereferenced(node), "at", NOWHERE)


def component_of(node: Mapping[str, Any]) -> Component:
    key = dereferenced(node)["use"]
    if key not in components():
        raise InputError(
            f"The component {key} is not registered here. Install the package that has it or, if a script defines it, "
            "call mlgym.resume, mlgym.verify or mlgym.load from Python after that definition. If the config held it as "
            "a Python object, pass that config to mlgym.run again, which reuses what is trained."
        )
    return components()[key]


def backend_name(job_config: JobConfig) -> str:
    return component_of(job_config["model"]).backend


def has_epochs(job_config: JobConfig) -> bool:
    """False for an estimator or an ensemble. It holds for stored configs too, and imports nothing."""
    return job_config.get("optimizer") != []


def needs_val(job_config: JobConfig, data: DataRecord) -> bool:
    """Whether a winner's job holds out `val` rows: for its epoch, or for an estimator's threshold on unknown rows."""
    if has_epochs(job_config):
        return True
    rejects_by_threshold = data.get("open_set", False) and data.get("positive_index") is None
    return rejects_by_threshold and not dereferenced(job_config["model"])["use"].startswith(f"{ENSEMBLE}/")


def nodes_in(value: Any) -> Iterator[Mapping[str, Any]]:
    """Every component's node, at any depth."""
    if isinstance(value, dict):
        if "use" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict | list):
                yield from nodes_in(item)
