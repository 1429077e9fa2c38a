"""From a config to a study: every point of its sweep as a checked blueprint."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mlgym.classic.detect import RUN_SECTION, has_components
from mlgym.config import schema
from mlgym.config.axes import Axis
from mlgym.config.document import extended, override, read_file
from mlgym.config.graph import Graph, Ref, is_broken, link
from mlgym.config.nodes import Checker
from mlgym.config.plugins import load_plugins
from mlgym.config.sweeps import Choices, Reading, check_size, grid, grid_size, reached, sample
from mlgym.config.tree import Map, as_json, located
from mlgym.core.builder import Builder, BuildError
from mlgym.core.job_config import JobConfig, Node, digest, location_of
from mlgym.core.problems import ConfigError, Location, Problem, refuse
from mlgym.core.signatures import Setting

EXPERIMENT_KEYS = ("data", "validation")


@dataclass(frozen=True)
class Point:
    params: dict[str, Any]
    experiment_params: dict[str, Any]
    algorithm: str | None
    job_config: JobConfig


@dataclass(frozen=True)
class Study:
    name: str
    base: Path
    written: dict[str, Any]
    plugins: list[str]
    inputs: list[str]
    seeds: list[int]
    search: dict[str, Any]
    storage: str | None
    checkpoint_seconds: float | None
    points: list[Point]
    where: dict[str, Location] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on what a classic config holds that has no effect


ConfigSource = str | Path | Mapping[str, Any]


def read_config(config: ConfigSource, overrides: Mapping[str, Any], problems: list[Problem]) -> tuple[Map, str, Path]:
    """The config's tree, its name, and the folder that its paths start from."""
    if isinstance(config, Mapping):
        root, name, base = extended(located(config), Path(), problems), "config", Path.cwd()
    else:
        path = Path(config)
        root, name, base = read_file(path, problems), path.stem, path.parent.resolve()
    if RUN_SECTION in root:
        from mlgym.classic.run_config import RunConfig

        return RunConfig(root, overrides).experiment(base, problems)
    return override(root, overrides), name, base


def read_study(config: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Study:
    problems: list[Problem] = []
    try:
        root, name, base = read_config(config, overrides or {}, problems)
        study = (_expand_classic if has_components(root) else _expand)(root, name, Checker(base, problems))
    except ConfigError as error:
        problems += error.problems
    if problems:
        raise ConfigError(problems)
    return study


def _expand_classic(written: Map, name: str, checker: Checker) -> Study:
    from mlgym.classic.translate import translate

    short, notes = translate(written, checker)
    return replace(_expand(short, name, checker), written=as_json(written), notes=notes)


def _expand(written: Map, name: str, checker: Checker) -> Study:
    schema.check_keys(written, checker)
    graph = link(written, checker.problems)
    root = graph.root

    def entry(key: str) -> tuple[Any, Location]:
        return root.get(key), root.where.get(key, root.at)

    for key in schema.NEVER_SWEPT:
        if graph.axes(root.get(key)):
            raise refuse(root.where[key], f"'{key}' is the same for the whole run, and cannot be swept.")
    swept = Map(root.at, [(key, value, at) for key, value, at in root.entries() if key in schema.JOB_KEYS])
    axes = [axis for value in swept.values() for axis in graph.axes(value)]
    _check_links(axes)
    seeds = _seeds(graph, *entry("seed"), axes, checker)
    if root.get("search") is None:  # refuse an absurd grid before anything heavy is imported
        check_size(grid_size(graph, swept) * len(seeds), root.at)

    (files, at), known = entry("plugins"), len(checker.problems)
    plugins = checker.setting(
        [files] if isinstance(files, str) else files or [], at, Setting("plugins", list[Path]), ""
    )
    if plugins is None or len(checker.problems) > known:
        raise ConfigError([])
    load_plugins(checker.base, plugins, at)

    search = checker.node(root.get("search") or "grid", entry("search")[1], "search")
    usable = search is not None and not is_broken(root.get("search")) and len(checker.problems) == known
    strategy = _build_search(search, checker) if usable else None
    if strategy:
        choices = _choices(graph, swept, axes, strategy.trials, strategy.seed, len(seeds))
    else:  # the rest of the config is checked all the same
        whole_grid = not any(axis.continuous for axis in axes) and grid_size(graph, swept) <= 1000
        choices = _choices(graph, swept, axes, None if whole_grid else 100, 0, 1)
    points = _points(graph, swept, choices, checker)
    run = {key: schema.check_entry(key, *entry(key), checker) for key in schema.RUN_VALUES}
    _check_selection(points, entry("select")[1], checker)
    return Study(
        name=name,
        base=checker.base,
        written=as_json(written),
        plugins=plugins,
        inputs=sorted(checker.inputs),
        seeds=seeds,
        search=search,
        storage=run["storage"],
        checkpoint_seconds=run["checkpoint_seconds"],
        points=points,
        where={key: entry(key)[1] for key in schema.ALL_KEYS},
    )


def _check_links(axes: list[Axis]) -> None:
    first: dict[object, Axis] = {}
    for axis in axes:
        other = first.setdefault(axis.key, axis)
        if len(axis.values) != len(other.values):
            counts = f"{len(axis.values)} values here and {len(other.values)} at {other.at}"
            raise refuse(axis.at, f"Sweeps that move together need equally many values: '{axis.link}' has {counts}.")


def _seeds(graph: Graph, value: Any, at: Location, other_axes: list[Axis], checker: Checker) -> list[int]:
    if value is None:
        return [schema.SEED.default]
    own = graph.axes(value)
    if any(axis.continuous for axis in own) or {axis.key for axis in own} & {axis.key for axis in other_axes}:
        raise refuse(at, "Seeds are repeats of every config: list them in a sweep that nothing else follows.")
    seeds = [
        checker.setting(*Reading(graph, choices).value(value, at), schema.SEED, "")
        for choices in grid(graph, Map(at, [("seed", value, at)]))
    ]
    return list(dict.fromkeys(seeds))


def _build_search(node: Node, checker: Checker) -> Any:
    try:
        return Builder(checker.base).build(node)
    except BuildError as error:
        checker.note(location_of(error.node), str(error.__cause__))
        return None


def _choices(
    graph: Graph, swept: Map, axes: list[Axis], trials: int | None, seed: int, seeds: int
) -> Iterator[Choices]:
    # Experiments and algorithms are compared, not searched: each gets all of the trials.
    compared = [axis for key in EXPERIMENT_KEYS for axis in graph.axes(swept.get(key))] + _algorithm_axes(swept)
    for axis in axes if trials is None else compared:
        if axis.continuous:
            raise refuse(axis.at, "This range needs `num`, the number of values. Only a random search draws from one.")
    only = None if trials is None else {axis.key for axis in compared}
    check_size(grid_size(graph, swept, only) * (trials or 1) * seeds, swept.at)
    for count, choices in enumerate(grid(graph, swept, only), 1):
        check_size(count, swept.at)
        yield from [choices] if only is None else sample(graph, swept, choices, trials, seed)


def _algorithm_axes(root: Map) -> list[Axis]:
    model = root.get("model")
    while isinstance(model, Ref):
        model = model.target
    axis = model.get("use") if isinstance(model, Map) else model
    return [axis] if isinstance(axis, Axis) else []


def _points(graph: Graph, swept: Map, all_choices: Iterator[Choices], checker: Checker) -> list[Point]:
    checked: dict[tuple[Any, ...], tuple[Any, dict[str, Any], str]] = {}  # an entry is checked once for each variant
    rules_checked = set()
    algorithm = next(iter(_algorithm_axes(swept)), None)
    fixed = {
        key: schema.check_entry(key, swept.get(key), swept.where.get(key, swept.at), checker)
        for key in schema.JOB_KEYS
        if id(swept.get(key)) not in graph.varying
    }
    points: dict[tuple[str, ...], Point] = {}  # values that come to the same thing are one point
    for choices in all_choices:
        job_config, identity = dict(fixed), {}
        params: dict[str, Any] = {}
        experiment_params: dict[str, Any] = {}
        for key, value in swept.items():
            if key in fixed:
                continue
            variant = (key, *reached(graph, value, lambda axis, choices=choices: choices[axis.key]))  # type: ignore[misc]
            if variant not in checked:
                reading = Reading(graph, choices)
                entry = schema.check_entry(key, *reading.value(value, swept.where[key]), checker)
                checked[variant] = entry, reading.params, digest(entry)
                if entry is None and key in schema.REQUIRED and not checker.problems:
                    checker.note(swept.where[key], f"The config needs '{key}' at every point of the sweep.")
            job_config[key], own, identity[key] = checked[variant]
            params |= own
            if key in EXPERIMENT_KEYS:
                experiment_params |= own
        if job_config["loss"] is None and job_config["model"]:
            variant = ("default loss", identity.get("model"))
            if variant not in checked:
                checked[variant] = schema.default_loss(job_config["model"], checker), {}, ""
            job_config["loss"] = checked[variant][0]
        ruled = tuple(name for key, name in identity.items() if key not in ("optimizer", "model", "loss"))
        if ruled not in rules_checked:
            rules_checked.add(ruled)
            schema.check_rules(job_config, swept, checker)
        name = None if algorithm is None else str(algorithm.labels[int(choices[algorithm.key])])
        points.setdefault(tuple(identity.values()), Point(params, experiment_params, name, job_config))
    return list(points.values())


def _check_selection(points: list[Point], at: Location, checker: Checker) -> None:
    losses: dict[str, Any] = {}
    for point in points:
        loss = point.job_config["loss"]
        if point.job_config["select"] == "val/loss" and losses.setdefault(str(point.experiment_params), loss) != loss:
            checker.note(
                at,
                "The configs differ in their loss, so val/loss cannot compare them. "
                "List a metric under `metrics` and name it in `select`, such as val/auroc.",
            )
            return
