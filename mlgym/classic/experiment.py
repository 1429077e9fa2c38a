"""Translates a whole experiment file, starting from its roots."""

from typing import Any

from mlgym.classic.detect import has_components, is_component
from mlgym.classic.fields import Fields, Placed
from mlgym.classic.graph import Graph, Part, registered
from mlgym.classic.iterators import Iterators
from mlgym.classic.loaders import Loader, joined
from mlgym.classic.losses import Scope, read_loss
from mlgym.classic.metrics import read_metrics
from mlgym.classic.sweeps import decided, is_swept, walk
from mlgym.classic.training import READERS, Model, Stopping, read_model, read_stopping
from mlgym.classic.validation import HELD_OUT, Roles, ValidationFile
from mlgym.classic.vocabulary import DESCRIPTIVE, KINDS, NEEDED_ROOTS, ROOTS
from mlgym.config.schema import ALL_KEYS
from mlgym.config.tree import Map, located
from mlgym.core.errors import suggest
from mlgym.core.problems import ConfigError, refuse

VALIDATION_FILE = "validation_config_path"
_RENAMED = {
    "custom_trainer": "trainer",
    "custom_evaluator": "evaluator",
}  # a classic file has components with the short names
_EVALUATION = ("metrics_config", "loss_funs_config", "metrics_computation_config", "loss_computation_config")
_CPU_KEYS = ("cpu_target_subscription_keys", "cpu_prediction_subscription_keys")


def translate_experiment(root: Map, notes: dict[str, None]) -> Map:
    graph = Graph(Map(root.at, [entry for entry in root.entries() if has_components(entry[1])]), notes)
    graph.declared = Map(root.at, Fields(root.get("components"), root.at, "`components`").rest())
    entries: dict[str, Any] = {}
    _check_keys(graph, root)
    for name, type_key in ROOTS.items():
        if type_key in READERS and name in graph.written:
            with graph.collecting():
                part = graph.named(name, root.where[name], type_key)
                built = graph.custom_node(part) if part.custom else READERS[type_key](graph, part)
                entries[KINDS[type_key]] = Placed(built, root.where[name])
    with graph.collecting():
        entries |= _pipeline(graph, root)
    if graph.problems:
        raise ConfigError(graph.problems)
    if unused := [name for name in graph.written if name not in {*graph.used, *DESCRIPTIVE}]:
        graph.note(root.where[unused[0]], f"Nothing requires {', '.join(unused)}, so it is not built.")
    for key, value, at in root.entries():  # keys of the short spelling override the translation
        if key not in {*graph.written, *DESCRIPTIVE, VALIDATION_FILE, "components"}:
            entries[_RENAMED.get(key, key)] = Placed(value, at)
    placed = {key: value if isinstance(value, Placed) else _placed(value, root) for key, value in entries.items()}
    # In the file's order, which is that of the sweep.
    ordered = sorted(placed.items(), key=lambda item: item[1].at.line or 0)
    short = Map(
        root.at, [(key, located(item.value, item.at), item.at) for key, item in ordered if item.value is not None]
    )
    short.put("components", graph.declared, root.at)
    return short


def _placed(value: Any, root: Map) -> Placed:
    first = value[0] if isinstance(value, list) and value else value
    return Placed(value, getattr(first, "at", root.at))


def _check_keys(graph: Graph, root: Map) -> None:
    required = {part["component_name"] for part in walk(root) if isinstance(part.get("component_name"), str)}
    plain = [*(key for key in ALL_KEYS if key not in ("trainer", "evaluator")), *_RENAMED, VALIDATION_FILE]
    missing = [
        name for name in NEEDED_ROOTS if name not in graph.written and (name, name in root) != ("optimizer", True)
    ]
    for key, value, at in root.entries():
        types = [str(part.get("component_type_key")) for part in walk(value) if is_component(part)]
        roots = [name for name, type_key in ROOTS.items() if type_key in types[:1]]
        with graph.collecting():
            if roots and key not in ROOTS and key not in required and key not in DESCRIPTIVE:
                missing = [name for name in missing if name != roots[0]]
                raise refuse(at, f"'{key}' would never be built: a {types[0]} must be named '{roots[0]}'.")
            if key not in graph.written and key not in (*plain, *DESCRIPTIVE, *missing):
                hint = suggest(key, [*plain, *DESCRIPTIVE])
                raise refuse(at, f"'{key}' has no `component_type_key`, and is no setting of a config. {hint}")
    for name in missing:
        with graph.collecting():
            raise refuse(
                root.where.get(name, root.at), f"An experiment needs a {ROOTS[name]} component named '{name}'."
            )
    if "epochs" not in root:
        with graph.collecting():
            raise refuse(root.at, "This file has no number of epochs. Add --set epochs=N, or run its run_config.yml.")


def _root(graph: Graph, name: str) -> Part:
    if name not in graph.written:
        raise ConfigError([])  # it is reported already
    return graph.named(name, graph.written.where[name], ROOTS[name])


def _pipeline(graph: Graph, root: Map) -> dict[str, Any]:
    """Data, model, loss, metrics and stopping, which depend on each other."""
    model, stopping = None, None
    with graph.collecting():
        model = read_model(graph, _root(graph, "model"))
    if "early_stopping_strategy" in graph.written:
        with graph.collecting():
            part = _root(graph, "early_stopping_strategy")
            stopping = Stopping(graph.custom_node(part)) if part.custom else read_stopping(graph, part)
    file = ValidationFile(root[VALIDATION_FILE], root.where[VALIDATION_FILE]) if root.get(VALIDATION_FILE) else None
    iterators = Iterators(graph, file.folded if file else None)
    trainer, evaluator = _root(graph, "trainer"), _root(graph, "evaluator")
    training = graph.required(trainer, "train_component", "TRAIN_COMPONENT").config
    evaluation = graph.required(evaluator, "eval_component", "EVAL_COMPONENT")
    for config in (trainer.config, evaluator.config):
        config.only()
    training.only("loss_fun_config", "post_processors_config", "show_progress")
    evaluation.config.only(*_EVALUATION, *_CPU_KEYS, "post_processors_config", "show_progress", "train_split_name")
    graph.ignore(evaluation.config, "train_split_name", "the trainer's subscription names the training split")
    for config in (training, evaluation.config):
        graph.ignore(config, "show_progress", "progress is shown for the whole run")

    loader, scoring = (Loader(iterators, part.requirement("data_loaders")) for part in (trainer, evaluation))
    if len(loader.wanted) != 1:
        raise refuse(trainer.requirement("data_loaders").subscription_at, "Name the one split to train on.")
    roles = Roles(graph, loader.wanted[0], joined(loader, scoring), scoring.wanted, evaluation.at)
    entries, order_seed = loader.entries(roles.train)
    val = roles.validation_split(stopping.split if stopping else None)
    entries |= roles.entries(val, file, model.outputs if model else None)
    if not (val or file or "validation" in root):
        graph.note(roles.at, f"There is no validation split, so {HELD_OUT:.0%} of the training rows serve as `val`.")
    if model is None:
        raise ConfigError([])

    trained, scored = (Scope(model.predictions.branch(), loader.collator) for _ in range(2))
    trained.predictions.post_process(graph, training.each("post_processors_config"), [*roles.splits])
    loss = read_loss(training.section("loss_fun_config", required=True), trained, training=True)
    scored.predictions.post_process(graph, evaluation.config.each("post_processors_config"), roles.evaluated)
    metrics = read_metrics(graph, evaluation.config, scored, loss, roles.evaluated)
    trained.predictions.expose_trained()
    seed = Placed(root["seed"], root.where["seed"]) if "seed" in root else _seed(graph, model, order_seed)
    entries |= {"model": model.seeded(seed), "loss": loss, "post_processors": model.predictions.chain}
    entries |= {"metrics": [built for built in metrics.values() if built], "seed": seed}
    return entries | (_stopping(stopping, metrics) if stopping and not graph.problems else {})


def _seed(graph: Graph, model: Model, order_seed: Placed) -> Placed:
    """A job has one seed, for its weights and its batches. A swept one gives the repeats."""
    seeds = [seed for seed in (model.seed, order_seed) if seed.value is not None]
    seeds.sort(key=lambda seed: not is_swept(seed.value))
    if len(seeds) == 2 and seeds[0].value != seeds[1].value:
        graph.note(seeds[1].at, f"This seed is ignored: the one at {seeds[0].at} sets both weights and batch order.")
    return seeds[0] if seeds else model.seed


def _stopping(stopping: Stopping, metrics: dict[str, Any]) -> dict[str, Any]:
    """The score that stops a job also picks its epoch and the config."""
    if not (tag := stopping.tag):
        return {"early_stopping": stopping.built}
    if tag.value not in (*metrics, "loss"):
        raise refuse(tag.at, f"No metric or loss has the tag '{tag.value}'. {suggest(tag.value, metrics)}")
    metric = metrics.get(tag.value)
    higher = bool(metric and registered("metric", decided(metric["use"])).trait("higher_is_better"))  # type: ignore[union-attr]
    if stopping.rises and stopping.rises.value != higher:
        message = f"'{tag.value}' is better when {'higher' if higher else 'lower'}. Set this to {str(higher).lower()}."
        raise refuse(stopping.rises.at, message)
    monitor = f"val/{tag.value if metric else 'loss'}"
    stopping.built.put("monitor", monitor, tag.at)
    return {"early_stopping": stopping.built, "select": Placed(monitor, tag.at)}
