"""The top-level keys of a config, and the rules that hold between them."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from mlgym.config.keys import NODE_LISTS, NODES
from mlgym.config.nodes import Checker
from mlgym.config.tree import Map, Seq
from mlgym.core.errors import suggest
from mlgym.core.job_config import JobConfig, Node, component_of, dereferenced, entry, location_of, nodes_in
from mlgym.core.problems import Location
from mlgym.core.registry import components, module_of
from mlgym.core.signatures import Setting

SEED = Setting("seed", Annotated[int, Field(ge=0, lt=2**32)], 0)

VALUES = {
    setting.name: setting
    for setting in [
        Setting("epochs", Annotated[int, Field(ge=1, le=10_000_000)]),
        Setting("batch_size", PositiveInt, 64),
        Setting("batches_per_epoch", PositiveInt | None, None),
        Setting("drop_last", bool, False),
        Setting("accumulate", PositiveInt, 1),
        Setting("clip_norm", PositiveFloat | None, None),
        Setting("precision", Literal["float32", "float64", "bfloat16"], "float32"),
        Setting("select", str, "val/loss"),
        Setting("select_from", PositiveInt | Literal["last"] | None, None),
        Setting("init_from", Path | dict[str, Any] | list[Path | dict[str, Any]] | None, None),
        Setting("track", list[str], []),
    ]
}

WEIGHT_SOURCE = [
    Setting("path", Path),
    Setting("job", str | None, None),
    Setting("parameters", list[str] | None, None),
    Setting("exclude", list[str], []),
    Setting("rename", dict[str, str], {}),
    Setting("preprocess", bool, True),
]

JOB_KEYS = [*VALUES, *NODES, *NODE_LISTS]
REQUIRED = ("data", "model")  # and `epochs`, for a model that has parameters
CHOSEN_BY_MODEL = {"loss": "default", "sampler": "shuffled"}  # with the variant for a model that names none

# These describe the run, not a job.
RUN_VALUES = {
    setting.name: setting
    for setting in [
        Setting("description", str | None, None),
        Setting("storage", str | None, None),
        Setting("checkpoint_seconds", NonNegativeFloat | None, None),
    ]
}
RUN_KEYS = [*RUN_VALUES, "plugins", "search", "ensemble"]
NEVER_SWEPT = [*RUN_KEYS, "select", "metrics"]
ALL_KEYS = [*JOB_KEYS, *RUN_KEYS, "seed", "components", "extends"]


def check_keys(root: Map, checker: Checker) -> None:
    unknown = [key for key in root if key not in ALL_KEYS]
    for key in unknown:
        checker.note(root.where[key], f"A config has no key '{key}'. {suggest(key, ALL_KEYS)}")
    for key in REQUIRED:
        if root.get(key) is None:
            note_missing(key, root, checker)


def note_missing(key: str, root: Map, checker: Checker) -> None:
    """Unless it is probably there, misspelt."""
    if not any(f"'{key}'" in suggest(other, ALL_KEYS) for other in root if other not in ALL_KEYS):
        checker.note(root.where.get(key, root.at), f"The config needs '{key}'.")


def spell_out_selection(root: Map, checker: Checker) -> None:
    """`select: last` is short for `select: val/loss` with `select_from: last`."""
    if root.get("select") == "last":
        if root.get("select_from") is not None:
            checker.note(root.where["select_from"], "With `select: last`, there is no `select_from` to set.")
        root["select"] = VALUES["select"].default
        root.put("select_from", "last", root.where["select"])


def first_selectable(job_config: JobConfig) -> float:
    """The first epoch that may be selected. A job that ends before it has its last epoch selected."""
    first = job_config.get("select_from") or 1
    return math.inf if first == "last" else first


def check_entry(key: str, value: Any, at: Location, checker: Checker) -> Any:
    """One top-level entry of a job, as its JobConfig holds it. None stands for one that is not written."""
    if key == "init_from" and (value := checker.inline(value)) is not None:
        sources = value.entries() if isinstance(value, Seq) else [(0, value, at)]
        return [_weight_source(source, where, checker) for _, source, where in sources]
    if setting := VALUES.get(key) or RUN_VALUES.get(key):
        if value is None:
            return None if setting.required else setting.default
        return checker.setting(value, at, setting, "")
    kind, default = NODES.get(key) or NODE_LISTS[key]
    value = checker.inline(default if value is None else value)
    if default and isinstance(value, Map) and "use" not in value:  # as `--set optimizer.lr=0.1` leaves it
        value = Map(value.at, [("use", default, at), *value.entries()])
    if key in NODES:
        return None if value is None else checker.node(value, at, kind)
    entries = value.entries() if isinstance(value, Seq) else [(0, value, at)]
    return [checker.node(item, where, kind) for _, item, where in entries if item is not None]


def _weight_source(value: Any, at: Location, checker: Checker) -> dict[str, Any]:
    written = value if isinstance(value, Map) else Map(at, [("path", value, at)])
    names = [setting.name for setting in WEIGHT_SOURCE]
    for key in written.keys() - names:
        checker.note(written.where[key], f"`init_from` has no setting '{key}'. {suggest(key, names)}")
    if "path" not in written:
        checker.note(at, "`init_from` needs the `path` of a run folder or of a weights file.")
    source = {setting.name: None if setting.required else setting.default for setting in WEIGHT_SOURCE}
    for setting in WEIGHT_SOURCE:
        if setting.name in written:
            source[setting.name] = checker.setting(written[setting.name], written.where[setting.name], setting, "")
    return source


def models_default(model: Node, key: str, checker: Checker) -> Any:
    """For one of `CHOSEN_BY_MODEL`, where the config has none."""
    return checker.node(component_of(model).trait(f"default_{key}", CHOSEN_BY_MODEL[key]), location_of(model), key)


def metric_name(node: Node) -> str:
    return dereferenced(node).get("name") or component_of(node).variant


def directions(job_config: JobConfig) -> dict[str, bool]:
    """Whether higher is better, for each name that a job reports."""
    found = {"loss": False}
    found |= {metric_name(node): component_of(node).trait("higher_is_better") for node in job_config["metrics"] if node}
    if job_config["evaluator"]:
        found |= component_of(job_config["evaluator"]).trait("higher_is_better", {})
    return found


def monitored(job_config: JobConfig, key: str) -> str:
    """The metric that early stopping or a scheduler follows."""
    return dereferenced(entry(job_config, key)).get("monitor") or job_config["select"]


def deciding_scores(job_config: JobConfig) -> dict[str, str]:
    """The scores that decide something, by the key that names them."""
    deciding = {"select": job_config["select"]}
    for key in ("early_stopping", "scheduler"):
        if (node := entry(job_config, key)) and (monitor := dereferenced(node).get("monitor")):
            deciding[key] = monitor
    return deciding


def _may_be_loss_term(job_config: JobConfig, score: str) -> bool:
    """Only running a user's loss shows which terms it has, so the trial step checks such a name."""
    split, _, name = score.partition("/")
    factories = [component_of(node).factory for node in nodes_in(job_config["loss"])]
    has_users_loss = any(not module_of(factory).startswith("mlgym.") for factory in factories)
    return split == "val" and has_users_loss and f"metric/{name}" not in components()


def check_rules(job_config: JobConfig, root: Map, checker: Checker) -> None:
    def at(key: str) -> Location:
        return root.where.get(key, root.at)

    names = ["loss"]
    for node in filter(None, job_config["metrics"]):
        name = metric_name(node)
        if name in names or "/" in name:
            checker.note(at("metrics"), f"The metric name '{name}' is taken or has a slash. Give it another `name`.")
        if not isinstance(component_of(node).trait("higher_is_better"), bool):
            checker.note(at("metrics"), f"Register the metric '{name}' with higher_is_better=True or False.")
        names.append(name)
    choices = [f"val/{name}" for name in directions(job_config)]
    for key, metric in deciding_scores(job_config).items():
        if metric in (None, *choices) or None in job_config["metrics"] or _may_be_loss_term(job_config, metric):
            continue
        hint = suggest(metric, choices)
        if "/" in metric and not metric.startswith("val/"):
            message = f"'{metric}' may not decide anything: only validation rows do. {hint}"
        else:
            message = f"'{metric}' is not among this config's metrics. {hint} Or add it to `metrics`."
        checker.note(at(key), message)
    if job_config["trainer"] and (job_config["clip_norm"] or job_config["accumulate"] != 1):
        checker.note(at("trainer"), "A trainer replaces the step, so it has to clip and accumulate gradients itself.")
