"""Translates what the evaluator computes: the entries of the metric registry, and losses."""

from typing import Any

from mlgym.classic.fields import READS, TARGET, Fields, Placed, node, with_entries
from mlgym.classic.graph import Graph, needed
from mlgym.classic.losses import LOSSES, Scope, read_loss
from mlgym.classic.splits import check_splits
from mlgym.classic.sweeps import is_swept, rewritten, walk
from mlgym.config.tree import Map
from mlgym.core.data_record import Label
from mlgym.core.errors import suggest
from mlgym.core.problems import refuse

OF_LABELS = {
    "F1_SCORE": "f1",
    "PRECISION": "precision",
    "RECALL": "recall",
    "ACCURACY": "accuracy",
    "BALANCED_ACCURACY": "balanced_accuracy",
}
_RANKED = (READS, "class_label", "k_vals", "sort_descending")
METRICS = {
    **dict.fromkeys([*OF_LABELS, "AUROC", "AUPR", "BRIER_SCORE"], (READS, "params")),
    "RECALL_AT_K": _RANKED,
    "AREA_UNDER_RECALL_AT_K": (*_RANKED, "normalize"),
    "EXPECTED_CALIBRATION_ERROR": (READS, "num_bins", "class_label", "sum_up_bins"),
    "BINARY_CLASSWISE_EXPECTED_CALIBRATION_ERROR": (f"{READS}_0", f"{READS}_1", "num_bins", "class_labels"),
}
# scikit-learn's arguments that can have no other value here.
FIXED = {
    "zero_division": (0, "warn"),
    "normalize": (True,),
    "adjusted": (False,),
    "multi_class": ("ovr", "raise"),
    "average": ("macro",),
    "labels": (),
    "sample_weight": (),
    "max_fpr": (),
}


def read_metrics(graph: Graph, config: Fields, scope: Scope, trained_on: Map, splits: list[str]) -> dict[str, Any]:
    """The metric nodes by name. A tag that stands for the training loss itself has None."""
    found: dict[str, Any] = {}
    for kind, key in (("metric", "metrics_config"), ("loss", "loss_funs_config")):
        entries = config.each(key)
        for entry in _computed(graph, config, kind, entries, splits):
            with graph.collecting():
                nodes = _metrics(graph, entry, scope) if kind == "metric" else _losses(entry, scope, trained_on)
                for name, built in nodes.items():
                    if name in found:
                        raise refuse(entry.where("tag"), f"The tag '{name}' is used twice. Rename one.")
                    found[name] = built and with_entries(built, [("name", name, entry.where("tag"))])
                    if not built and name != "loss":
                        graph.note(entry.where("tag"), f"'{name}' is the training loss, and is reported as `loss`.")
    return found


def _computed(graph: Graph, config: Fields, kind: str, entries: list[Fields], splits: list[str]) -> list[Fields]:
    key = f"{'metrics' if kind == 'metric' else 'loss'}_computation_config"
    if key not in config:
        return entries
    tags, listed = [entry.get("tag", str) for entry in entries], set()
    for rule in config.each(key):
        tag = rule.only(f"{kind}_tag", "applicable_splits").get(f"{kind}_tag", str)
        if tag not in tags:
            raise refuse(rule.where(f"{kind}_tag"), f"No {kind} has the tag '{tag}'. {suggest(tag, tags)}")
        names = rule.get("applicable_splits", list[str])
        check_splits(names, splits, rule.where("applicable_splits"))
        listed |= {tag} if names else set()
        if names and set(names) != set(splits):
            graph.note(config.where(key), f"Each {kind} that `{key}` lists is computed on every split.")
    return [entry for entry, tag in zip(entries, tags, strict=True) if tag in listed]


def _losses(entry: Fields, scope: Scope, trained_on: Map) -> dict[str, Any]:
    tag, loss = entry.get("tag", str), read_loss(entry, scope, training=False)
    needs_job = is_swept(loss) or any(n.get("against") == "inputs" or n.get("scale") == "mean" for n in walk(loss))
    same = loss == rewritten(trained_on, lambda part: part["loss"] if part.get("use") == "classic_summed" else part)
    if same and (needs_job or tag == "loss" or entry.get("key", str) not in LOSSES):
        return {tag: None}
    if needs_job:
        raise refuse(
            entry.at,
            "A loss that is swept, has a fitted scale or compares with the inputs can only be evaluated if it is the "
            "training loss. Compute others in an evaluator of your own, named in `custom_evaluator`.",
        )
    return {tag: node("classic_loss", entry.where("key"), loss=loss)}


def _metrics(graph: Graph, entry: Fields, scope: Scope) -> dict[str, Map]:
    key, params = entry.get("key", str), entry.section("params")
    if misplaced := [name for name in (READS, TARGET, "tag") if name in params]:
        raise refuse(params.where(misplaced[0]), f"`{misplaced[0]}` belongs beside `params`, not inside it.")
    tag = entry.get("tag", str)
    if key not in METRICS:
        metric = needed("metric", entry, "key", METRICS)
        return {tag: with_entries(scope.subscribing(metric, entry, "params"), params.rest())}
    entry.only("key", "tag", TARGET, *METRICS[key])
    if scope.collator.meaning(entry) == "inputs":
        raise refuse(entry.where(TARGET), "A metric compares with the targets, and this key names the inputs.")
    if key.startswith("BINARY_CLASSWISE"):
        graph.ignore(entry, "class_labels", "the classes are 0 and 1")
        sources = [scope.predictions.source(entry, f"{READS}_{index}") for index in (0, 1)]
        return {tag: _reading("classwise_ece", sources, entry, bins=entry.placed("num_bins"))}
    source = scope.predictions.source(entry)
    if key in OF_LABELS:
        return {tag: _of_labels(OF_LABELS[key], source, entry, scope)}
    if "params" in METRICS[key]:
        label = _check_params(params, "pos_label").get("pos_label", Label, None)
        return {tag: _reading(key.removesuffix("_SCORE").lower(), [source], entry, label)}
    label = entry.get("class_label", Label)
    if key == "EXPECTED_CALIBRATION_ERROR":
        if not entry.get("sum_up_bins", bool, True):
            message = "A metric is one number. Set `sum_up_bins: true`, and bin `Results.predictions()` for the gaps."
            raise refuse(entry.where("sum_up_bins"), message)
        return {tag: _reading("ece", [source], entry, label, bins=entry.placed("num_bins"))}
    ks, descending = entry.get("k_vals", list[int]), entry.placed("sort_descending")
    if key == "RECALL_AT_K":
        return {f"{tag}@{k}": _reading("recall_at_k", [source], entry, label, k=k, descending=descending) for k in ks}
    settings = {"ks": Placed(ks, entry.where("k_vals")), "normalize": entry.placed("normalize")}
    return {tag: _reading("area_under_recall_at_k", [source], entry, label, descending=descending, **settings)}


def _of_labels(use: str, source: str, entry: Fields, scope: Scope) -> Map:
    if scope.predictions.holds_scores(source):
        raise refuse(entry.where(READS), "This metric needs classes, not scores. Add an ARG_MAX or a BINARIZATION.")
    at, averaged = entry.where("key"), "accuracy" not in use
    params = _check_params(entry.section("params"), *["average", "pos_label"] if averaged else [])
    if "average" in params.written and "average" not in params:
        raise refuse(params.where("average"), "A metric is one number. List one for each class, with its `pos_label`.")
    average = params.get("average", str, "binary") if averaged else None
    label = params.get("pos_label", Label, None) if average == "binary" else None
    if scope.predictions.expose(source, "label", at) and label is None:
        return node(use, at, average=average and Placed(average, params.where("average")))
    return _reading(use, [source], entry, label, average=average)


def _reading(use: str, sources: list[str], entry: Fields, label: Label | None = None, /, **settings: Any) -> Map:
    adapter = "classic_error" if use in ("brier", "ece", "classwise_ece") else "classic_score"
    inner = node(use, entry.at, **settings)
    del inner["use"]
    return node(adapter, entry.where("key"), metric=use, sources=sources, label=label, settings=inner or None)


def _check_params(params: Fields, *free: str) -> Fields:
    for name, value, at in params.only(*free, *FIXED).rest(*free):
        if value is not None and value not in FIXED[name]:
            raise refuse(at, f"`{name}: {value}` is not supported. Register a metric that calls scikit-learn with it.")
    return params
