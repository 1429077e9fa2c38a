"""From a tree that uses the original vocabulary to one in the short spelling. Every entry keeps its file and line."""

from dataclasses import replace
from typing import Any

from mlgym.classic.detect import has_components
from mlgym.classic.experiment import VALIDATION_FILE, translate_experiment
from mlgym.classic.fields import node
from mlgym.classic.run_config import find_file
from mlgym.classic.single import translate_nodes
from mlgym.classic.sweeps import is_sweep, is_swept, over_sweeps, rewritten, walk
from mlgym.classic.vocabulary import DESCRIPTIVE, DEVICE
from mlgym.config.document import read_file
from mlgym.config.nodes import Checker
from mlgym.config.study import Study, expand, import_plugins
from mlgym.config.tree import Map, as_json, located, overrides_in
from mlgym.core.errors import suggest
from mlgym.core.problems import ConfigError, Problem, refuse
from mlgym.core.registry import components


def expand_classic(written: Map, name: str, checker: Checker) -> Study:
    short, notes = translate(written, checker)
    return replace(expand(short, name, checker), written=as_json(written), notes=notes)


def translate(written: Map, checker: Checker) -> tuple[Map, list[str]]:
    """The config in the short spelling, and a line for each thing in it that has no effect here."""
    import_plugins(written, checker)  # their signatures say which keys a component takes
    for at in overrides_in(written.get("global_config"), written.where.get("global_config", written.at)):
        raise refuse(at, "Aliases are filled in before any value is set. Set it in each place that uses it.")
    notes: dict[str, None] = {}
    root = Map(written.at, rewritten(written, lambda part: _injected(part, notes)).entries())
    if root.get(VALIDATION_FILE) is not None:
        at = root.where[VALIDATION_FILE]
        root.put(VALIDATION_FILE, read_file(find_file(root[VALIDATION_FILE], at, checker.base), checker.problems), at)
    whole = "data" not in root or has_components(root.get("trainer"))
    short = over_sweeps(root, lambda tree: (translate_experiment if whole else translate_nodes)(tree, notes))
    _check_injected(short)
    _agree_on_classes(short)
    if whole and "select" not in root and is_swept(short.get("loss")):
        _select_by_metric(short)
    swept = {part.where["sweep"] for part in walk(short) if is_sweep(part)}
    for key, value in root.items():
        for part in walk(value) if key not in DESCRIPTIVE else ():
            if is_sweep(part) and part.where["sweep"] not in swept:
                notes[f"{part.where['sweep']}: This sweep changes nothing, and adds no jobs."] = None
    return short, list(notes)


def _injectable_id(value: Map) -> str | None:
    injectable = value.get("injectable")
    return str(injectable.get("id")) if len(value) == 1 and isinstance(injectable, Map) else None


def _injected(value: Map, notes: dict[str, None]) -> Any:
    """Collators and fold indices stay as they are, for the components that take them."""
    name = _injectable_id(value)
    component = components().get(f"injectable/{name}") if name else None
    if component and "value" in component.traits:
        return located(component.traits["value"], value.at)
    if component:
        return node(component.key, value.at, **component.traits.get("settings", {}))
    if name == DEVICE:
        notes[f"{value.at}: {DEVICE} is 'cpu': models and batches are moved to the device after they are built."] = None
        return "cpu"
    return value


def _check_injected(short: Map) -> None:
    known = [component.variant for component in components().values() if component.kind == "injectable"] + [DEVICE]
    problems = [
        Problem(
            part.at,
            f"Nothing is injected for '{name}' here. {suggest(name, known)} Your own is added with Blueprint.inject or "
            f'mlgym.register("injectable", "{name}").',
        )
        for part in walk(short)
        if (name := _injectable_id(part))
    ]
    if problems:
        raise ConfigError(problems)


def _agree_on_classes(short: Map) -> None:
    """Gives all swept models the same number of classes, so that they stay in one experiment."""
    for data in walk(short.get("data")):
        if data.get("use") == "classic_splits" and is_sweep(data.get("classes")):
            widths = {width for part in walk(data["classes"]) for width in part["sweep"] if isinstance(width, int)}
            data["classes"] = max(widths) if len(widths - {0}) == 1 else data["classes"]


def _select_by_metric(short: Map) -> None:
    """The training loss cannot compare configs that differ in it."""
    if short.get("select", "val/loss") == "val/loss" and (metrics := short.get("metrics")):
        if is_swept(metrics):
            raise refuse(short.where["metrics"], "The metrics are the same for the whole run, and cannot be swept.")
        short.put("select", f"val/{metrics[0]['name']}", metrics[0].at)
