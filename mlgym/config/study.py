"""From a config file to a study: the checked configs of its sweep, and what holds for the whole run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mlgym.config import schema
from mlgym.config.axes import Axis
from mlgym.config.document import extended, read_file
from mlgym.config.graph import Graph, is_broken, link
from mlgym.config.nodes import Checker
from mlgym.config.plugins import load_plugins
from mlgym.config.space import Space, SweptConfig
from mlgym.config.sweeps import Reading, check_size, grid, reached
from mlgym.config.tree import Map, as_json, located
from mlgym.core.builder import Builder, BuildError
from mlgym.core.job_config import ENSEMBLE, Node, location_of
from mlgym.core.problems import ConfigError, Location, Problem, refuse
from mlgym.core.signatures import Setting

ConfigSource = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class Study:
    name: str
    base: Path
    written: dict[str, Any]
    plugins: list[str]
    inputs: list[str]
    seeds: list[int]
    search: Node
    storage: str | None
    checkpoint_seconds: float | None
    configs: list[SweptConfig]
    where: dict[str, Location] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on what a classic config holds that has no effect
    ensemble: Node | None = None
    tree: Map | None = None  # kept if the search proposes further configs

    @cached_property
    def space(self) -> Space:
        assert self.tree
        checker = Checker(self.base, [])
        graph = link(self.tree, checker.problems)
        schema.spell_out_selection(graph.root, checker)
        return Space(graph, checker)

    @property
    def reachable(self) -> list[SweptConfig]:
        """The configs, and examples of those that may be proposed."""
        return [*self.configs, *self.space.examples] if self.tree else self.configs

    initial_weights: dict[str, bytes] = field(default_factory=dict)  # the files of `init_from`, by their key in the run


def read_tree(config: ConfigSource, problems: list[Problem]) -> tuple[Map, str, Path]:
    """The config's tree, its name, and the folder that its paths start from."""
    if isinstance(config, Mapping):
        return extended(located(config), Path(), problems), "config", Path.cwd()
    path = Path(config)
    return read_file(path, problems), path.stem, path.parent.resolve()


def expand(written: Map, name: str, checker: Checker) -> Study:
    """The study is of no use if the checker has problems afterwards."""
    schema.check_keys(written, checker)
    graph = link(written, checker.problems)
    root = graph.root
    schema.spell_out_selection(root, checker)
    where = {key: root.where.get(key, root.at) for key in schema.ALL_KEYS}
    for key in schema.NEVER_SWEPT:
        if graph.axes(root.get(key)):
            raise refuse(where[key], f"'{key}' is the same for the whole run, and cannot be swept.")
    space = Space(graph, checker)
    seeds = _seeds(graph, root.get("seed"), where["seed"], space.axes, checker)
    if root.get("search") is None:  # refuse an absurd grid before anything heavy is imported
        check_size(space.grid_size() * len(seeds), root.at)
    plugins = import_plugins(root, checker)
    search_node, search = _built(root.get("search") or "grid", where["search"], "search", checker)
    if search and not hasattr(search, "proposes"):
        raise refuse(where["search"], f"A search is a subclass of mlgym.Search, and {type(search).__name__} is not.")
    proposes = bool(search and search.proposes)
    if proposes and {axis.key for axis in graph.axes(root.get("init_from"))} - {
        axis.key for axis in space.compared_axes
    }:
        checker.note(where["init_from"], "This search cannot sweep `init_from`. Link that sweep to one of the model.")
    ensemble = _built(root["ensemble"], where["ensemble"], "ensemble", checker)[0] if root.get("ensemble") else None
    if search:
        configs = space.configs(search.trials, search.seed, len(seeds))
    else:  # some of the configs are checked all the same
        is_small = not any(axis.continuous for axis in space.axes) and space.grid_size() <= 1000
        configs = space.configs(trials=None if is_small else 100, seed=0, repeats=1)
    run = {key: schema.check_entry(key, root.get(key), where[key], checker) for key in schema.RUN_VALUES}
    _check_selection([*configs, *space.examples] if proposes else configs, where["select"], checker)
    if ensemble and not checker.problems:
        _check_ensemble(configs, where["ensemble"], checker)
    return Study(
        name=name,
        base=checker.base,
        written=as_json(written),
        plugins=plugins,
        inputs=sorted(checker.inputs),
        seeds=seeds,
        search=search_node,
        storage=run["storage"],
        checkpoint_seconds=run["checkpoint_seconds"],
        configs=configs,
        where=where,
        ensemble=ensemble,
        tree=written if proposes else None,
    )


def import_plugins(root: Map, checker: Checker) -> list[str]:
    """Their paths from the config's folder."""
    written, at = root.get("plugins") or [], root.where.get("plugins", root.at)
    known = len(checker.problems)
    files = [written] if isinstance(written, str) else written
    plugins = checker.setting(files, at, Setting("plugins", list[Path]), "")
    if plugins is None or len(checker.problems) > known:
        raise ConfigError([])  # without them, each of their components would be a further mistake
    load_plugins(checker.base, plugins, at)
    return plugins


def _built(written: Any, at: Location, kind: str, checker: Checker) -> tuple[Node, Any]:
    """The node and what it builds, which is None after a mistake."""
    known = len(checker.problems)
    node = checker.node(written, at, kind)
    if node is None or is_broken(written) or len(checker.problems) > known:
        return node, None
    try:
        return node, Builder(checker.base).build(node)
    except BuildError as error:
        checker.note(location_of(error.node), str(error.__cause__))
        return node, None


def _seeds(graph: Graph, value: Any, at: Location, other_axes: list[Axis], checker: Checker) -> list[int]:
    if value is None:
        return [schema.SEED.default]
    other_keys = {axis.key for axis in other_axes}
    if any(axis.continuous or axis.key in other_keys for axis in graph.axes(value)):
        raise refuse(at, "Seeds are repeats of every config: list them in a sweep that nothing else follows.")
    seeds = [
        checker.setting(*Reading(graph, choices).value(value, at), schema.SEED, "")
        for choices in grid(partial(reached, graph, value))
    ]
    return list(dict.fromkeys(seeds))


def _check_ensemble(configs: list[SweptConfig], at: Location, checker: Checker) -> None:
    job_config = configs[0].job_config
    if job_config["select"].partition("/")[2] not in ("loss", *map(schema.metric_name, job_config["metrics"])):
        checker.note(at, "An ensemble is chosen from stored predictions, so `select` must name the loss or a metric.")
    if any(config.algorithm == ENSEMBLE for config in configs):
        checker.note(at, "The algorithm `ensemble` is taken by a model of that name. Register it under another.")


def _check_selection(configs: list[SweptConfig], at: Location, checker: Checker) -> None:
    losses: dict[str, Node] = {}  # by experiment
    for config in configs:
        loss = config.job_config["loss"]
        first_loss = losses.setdefault(str(config.experiment_params), loss)
        if config.job_config["select"] == "val/loss" and loss != first_loss:
            checker.note(
                at,
                "The configs differ in their loss, so val/loss cannot compare them. "
                "List a metric under `metrics` and name it in `select`, such as val/auroc, or name a term of the loss."
                + " To use each job's last epoch, add `select_from: last`."
                * bool(config.job_config.get("select_from")),
            )
            return
