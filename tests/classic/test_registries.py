"""Every key of the original's registries, against torch and scikit-learn."""

import math
import random

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch.nn import functional

import mlgym
from mlgym.components.strategies import last_k
from support.classic import (
    READS,
    TARGET,
    WRITES,
    blueprint,
    component,
    entry,
    experiment,
    model,
    scores,
    step,
    stopping,
    swept,
    write_rows,
)
from support.runs import small, stack_sizes, train, weights


def evaluated(folder, config, classes):
    """A run's scores, with the test split's logits and labels."""
    results, (x, y) = train(config, folder / "run"), write_rows(folder, classes)
    with torch.no_grad():
        return scores(results), results.model()(torch.from_numpy(x[-40:])).double(), y[-40:]


def calibration_error(confidence, hits, bins):
    index = np.minimum((confidence * bins).astype(int), bins - 1)
    return sum(abs(confidence[index == b].mean() - hits[index == b].mean()) * np.mean(index == b) for b in set(index))


def test_metrics_of_many_classes(tmp_path):
    config = experiment(tmp_path)
    config["scoring"]["config"] |= {
        "post_processors_config": [
            {"key": "SOFT_MAX", READS: "out", WRITES: "out"},  # overwrites, but not for training
            step("ARG_MAX", "out", "guess"),
            step("MIN_OR_MAX", "out", "peak", agg_fun="max"),
            step("MIN_OR_MAX", "out", "floor", agg_fun="min"),
            {"key": "DUMMY"},
        ],
        "metrics_config": [
            *(entry(key, key, "guess", params={"average": "weighted"}) for key in ("F1_SCORE", "PRECISION", "RECALL")),
            *(entry(key, key, "guess") for key in ("ACCURACY", "BALANCED_ACCURACY")),
            entry("AUROC", "AUROC", params={"multi_class": "ovr"}),
            entry("AUROC", "peak", "peak", params={"pos_label": 1}),
            entry("AUPR", "floor", "floor", params={"pos_label": 2}),
        ],
        "loss_funs_config": [entry("LPLoss", "l1", exponent=1), entry("NLLLoss", "nll")],
    }
    found, logits, y = evaluated(tmp_path, config, 3)
    p, guess, target = logits.softmax(1), logits.argmax(1), torch.from_numpy(y)
    expected = {
        "F1_SCORE": metrics.f1_score(y, guess, average="weighted"),
        "PRECISION": metrics.precision_score(y, guess, average="weighted", zero_division=0),
        "RECALL": metrics.recall_score(y, guess, average="weighted"),
        "ACCURACY": metrics.accuracy_score(y, guess),
        "BALANCED_ACCURACY": metrics.balanced_accuracy_score(y, guess),
        "AUROC": metrics.roc_auc_score(y, p, multi_class="ovr"),
        "peak": metrics.roc_auc_score(y == 1, p.amax(1)),
        "floor": metrics.average_precision_score(y == 2, p.amin(1)),
        "l1": (p - functional.one_hot(target)).abs().sum(1).mean().item(),
        "nll": functional.cross_entropy(p, target).item(),
        "loss": functional.cross_entropy(logits, target).item(),
    }
    assert {name: found[f"test/{name}"] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_metrics_of_two_classes_take_1_as_positive_although_it_is_the_common_one(tmp_path):
    @mlgym.register("model", "one_logit")
    class OneLogit(torch.nn.Linear):
        def __init__(self):
            super().__init__(6, 1)

    @mlgym.register("post_processor", "COMPLEMENT")
    def complement(predictions, prediction_subscription_key, prediction_publication_key):
        return {prediction_publication_key: 1 - predictions[prediction_subscription_key]}

    config = experiment(tmp_path, classes=2, model=model("one_logit"))
    sigmoid = step("SIGMOIDAL", "out", "p", threshold=0.5)
    config["training"]["config"] = {
        "loss_fun_config": entry("BCELoss", "bce", "p"),
        "post_processors_config": [sigmoid],
    }
    ranked = {"class_label": 0, "k_vals": [5, 20], "sort_descending": False}
    both = {f"{READS}_0": "q", f"{READS}_1": "p", TARGET: "y", "num_bins": 4, "class_labels": [0, 1]}
    thresholds = [step("BINARIZATION", "p", "guess"), step("BINARIZATION", "p", "sure", threshold=0.7)]
    config["scoring"]["config"] = {
        "post_processors_config": [
            *thresholds,
            sigmoid | {"applicable_splits": ["test"]},
            step("COMPLEMENT", "p", "q"),
        ],
        "metrics_config": [
            entry("F1_SCORE", "f1", "guess"),
            entry("F1_SCORE", "f1_of_0", "guess", params={"pos_label": 0}),
            entry("RECALL", "sure", "sure"),
            *(entry(key, key, "p") for key in ("AUROC", "AUPR", "BRIER_SCORE")),
            entry("RECALL_AT_K", "top", "p", **ranked),
            entry("AREA_UNDER_RECALL_AT_K", "area", "p", **ranked, normalize=True),
            entry("EXPECTED_CALIBRATION_ERROR", "ece", "q", num_bins=5, class_label=0, sum_up_bins=True),
            {"key": "BINARY_CLASSWISE_EXPECTED_CALIBRATION_ERROR", "tag": "classwise", **both},
        ],
        "loss_funs_config": [
            entry("BCEWithLogitsLoss", "with_logits", flatten_predictions=True),
            entry(
                "LPPredictionLoss",
                "lp",
                "p",
                exponent=3,
                root=2,
                class_selection_fun_params={TARGET: "y", "selected_class": 0},
            ),
        ],
    }
    found, logits, y = evaluated(tmp_path, config, 2)
    p = logits.sigmoid().numpy()[:, 0]
    recalls = [np.sum(y[np.argsort(p)[:k]] == 0) / np.sum(y == 0) for k in (5, 20)]
    expected = {
        "f1": metrics.f1_score(y, p > 0.5),
        "f1_of_0": metrics.f1_score(y, p > 0.5, pos_label=0),
        "sure": metrics.recall_score(y, p > 0.7),
        "AUROC": metrics.roc_auc_score(y, p),
        "AUPR": metrics.average_precision_score(y, p),
        "BRIER_SCORE": metrics.brier_score_loss(y, p),
        "top@5": recalls[0],
        "top@20": recalls[1],
        "area": np.trapezoid(recalls, [5, 20]) / 20,
        "ece": calibration_error(1 - p, y == 0, 5),
        "classwise": (calibration_error(1 - p, y == 0, 4) + calibration_error(p, y == 1, 4)) / 2,
        "with_logits": metrics.log_loss(y, p),
        "loss": metrics.log_loss(y, p),
        "lp": np.mean(np.abs(p - y) ** 1.5 * (y == 0)),
    }
    assert y.mean() > 0.5
    assert {name: found[f"test/{name}"] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_an_unreduced_loss_trains_as_its_sum_in_a_plain_loop(tmp_path):
    optimizer = component("OPTIMIZER", {"optimizer_key": "SGD", "params": {"lr": swept(0.01, 0.02)}})
    config = experiment(tmp_path, epochs=1, model=model(hidden=[]), optimizer=optimizer)
    config["training"]["config"]["loss_fun_config"]["key"] = "NLLLoss"
    config["loaders"] |= {"variant_key": "FUTURE"}
    config["splits"] = component(
        "ITERATOR_VIEW",
        {"applicable_split": "train", "split_indices": {"train": [*range(40)], "val": [50, 51]}},
        iterators="dataset",
    )
    config["scoring"]["requirements"][0]["subscription"] = ["val"]
    results, (x, y) = train(config, tmp_path / "run"), map(torch.from_numpy, write_rows(tmp_path))
    torch.manual_seed(3)
    layer = torch.nn.Linear(6, 3)
    sgd = torch.optim.SGD(layer.parameters(), lr=0.01)
    for rows in torch.arange(40).split(16):
        sgd.zero_grad()
        functional.cross_entropy(layer(x[rows]), y[rows], reduction="sum").backward()
        sgd.step()
    assert stack_sizes(results) == [2]
    torch.testing.assert_close(results.model(next(iter(results.state.jobs))).model.layers[0].weight, layer.weight)


def test_a_multi_loss_fits_its_scales_and_stacks_over_its_weights(tmp_path):
    config = experiment(tmp_path)
    terms = [entry("CrossEntropyLoss", "a"), entry("LPLoss", "b", "p")]
    loss = {"key": "MultiLoss", "tag": "both", "loss_terms": terms, "scalers": ["NoScaler", "MeanScaler"]}
    loss["loss_weights"] = [1, swept(0.5, 2)]
    config["training"]["config"] = {"loss_fun_config": loss, "post_processors_config": [step("SOFT_MAX", "out", "p")]}
    results, (x, y) = train(config, tmp_path / "run"), map(torch.from_numpy, write_rows(tmp_path))
    assert (stack_sizes(results), results.state.select) == ([2], "val/f1")

    def squared(network, rows):
        return (network(x[rows]).softmax(1) - functional.one_hot(y[rows], 3)).square().sum(1).mean().item()

    torch.manual_seed(3)
    untrained = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3))
    order = list(range(120))
    random.Random(2).shuffle(order)
    for job, weight in zip(results.state.jobs.values(), (0.5, 2), strict=True):
        scaled = squared(results.model(job.id), slice(120, 160)) / squared(untrained, order[:90])
        assert job.result.metrics["test/loss"] == pytest.approx(job.result.metrics["test/ce"] + weight * scaled, 1e-5)


@pytest.mark.parametrize("key", ["LPLoss", "BCEWithLogitsLoss"])
def test_a_loss_can_reconstruct_the_inputs(tmp_path, key):
    mlgym.register("model", "echo")(lambda: torch.nn.Linear(6, 6))
    config = experiment(tmp_path, model=model("echo"))
    config["collate"]["config"]["collator_params"]["sample_publication_key"] = "x"
    loss = entry(key, "reconstruction") | {TARGET: "x"}
    config["training"]["config"]["loss_fun_config"], config["scoring"]["config"] = loss, {"loss_funs_config": [loss]}
    found, outputs, _ = evaluated(tmp_path, config, 3)
    reference = functional.mse_loss if key == "LPLoss" else functional.binary_cross_entropy_with_logits
    x = torch.from_numpy(write_rows(tmp_path)[0][-40:]).double()
    assert found["test/loss"] == pytest.approx(reference(outputs, x, reduction="sum").item() / 40, 1e-5)


def test_multi_term_losses_in_the_short_spelling_take_functions(tmp_path):
    @mlgym.register("loss", "size")
    def size(predictions, batch, power: mlgym.PerMember = 2):
        return predictions["logits"].abs().pow(power).sum(1)

    term = {"use": "weighted", "loss": {"use": "size", "power": {"sweep": [1.5, 2]}}, "weight": 0.1, "scale": "mean"}
    config = small(tmp_path, loss={"use": "sum", "terms": [{"use": "cross_entropy"}, term]}, select="val/auroc")
    config["precision"] = "float64"
    stacked, alone = train(config, tmp_path / "a"), train(config, tmp_path / "b", stack=False)
    assert stack_sizes(stacked) == [2]
    for job in stacked.state.jobs:
        torch.testing.assert_close(weights(stacked, job), weights(alone, job))


@pytest.mark.parametrize("key", ["SGD", "ADAM", "ADAMW", "ADADELTA"])
def test_optimizers(tmp_path, key):
    optimizer = component("OPTIMIZER", {"optimizer_key": key, "params": {"lr": 0.1, "weight_decay": 0.2}})
    (node,) = blueprint(experiment(tmp_path, optimizer=optimizer))["optimizer"]
    assert (node["use"], node["lr"], node["weight_decay"]) == (f"optimizer/{key.lower()}", 0.1, 0.2)


def test_a_bundle_shares_parameters_out_by_substring(tmp_path):
    optimizers = {"still": {"optimizer_key": "SGD", "params": {"lr": 0}}, "moving": {"optimizer_key": "ADAM"}}
    filters = {"still": ["s.0."], "moving": ["2.w", "2.b"]}
    bundle = component(
        "OPTIMIZER", {"optimizers_config": optimizers, "optimizer_key_to_param_key_filters": filters}, "BUNDLE"
    )
    layers = train(experiment(tmp_path, optimizer=bundle), tmp_path / "run").model().model.layers
    torch.manual_seed(3)
    assert torch.equal(layers[0].weight, torch.nn.Linear(6, 8).weight)
    assert not torch.equal(layers[2].weight, torch.nn.Linear(8, 3).weight)


@pytest.mark.parametrize(
    ("key", "params", "factors"),
    [
        ("dummy", {}, None),
        ("LinearLR", {"start_factor": 0.5, "total_iters": 2, "verbose": False}, [0.5, 0.75, 1]),
        ("ConstantLR", {"factor": 0.1, "total_iters": 1}, [0.1, 1, 1]),
        ("LambdaLR", {"lr_lambda": {"injectable": {"id": "halving"}}}, [1, 0.5, 0.25]),
        ("hugging_face_scheduler", {"name": "linear", "num_warmup_steps": 1, "num_training_steps": 5}, [0, 1, 0.75]),
    ],
)
def test_schedulers_step_after_every_epoch(tmp_path, key, params, factors):
    components = mlgym.Blueprint()
    components.inject("halving", lambda epoch: 0.5**epoch)
    scheduler = component("LR_SCHEDULER", {"lr_scheduler_key": key, "params": params})
    results = train(experiment(tmp_path, epochs=3, lr_scheduler=scheduler), tmp_path / "run", blueprint=components)
    history = results.state.jobs[results.best_job].history
    if factors is None:
        assert "train/lr" not in history.metrics
    else:
        assert history.curve("train/lr") == pytest.approx(0.02 * np.array(factors))


@pytest.mark.parametrize(("key", "kept"), [("SAVE_LAST_EPOCH_ONLY", []), ("SAVE_ALL", [1, 2])])
def test_checkpointing(tmp_path, key, kept):
    settings = {"checkpointing_key": f"{key}_CHECKPOINTING_STRATEGY"}
    strategy = component("CHECKPOINTING_STRATEGY", settings, checkpointing_strategy_registry="savers")
    config = experiment(tmp_path, checkpointing_strategy=strategy, savers=component("CHECKPOINTING_STRATEGY_REGISTRY"))
    (job,) = train(config, tmp_path / "run").state.jobs.values()
    assert list(job.kept) == kept


def test_stopping_can_follow_a_loss_tag(tmp_path):
    rule = stopping(tag="ce", rises=False, window=3, gain=0.9)
    results = train(experiment(tmp_path, epochs=9, early_stopping_strategy=rule), tmp_path / "run")
    assert (results.state.select, results.state.jobs[results.best_job].result.trained) == ("val/ce", 3)


@pytest.mark.parametrize(
    ("values", "higher", "stops"),
    [
        ([0.2, 0.2], True, False),  # the original's made-up window fires here
        ([0.2, 0.2, 0.21], True, True),
        ([0.2, 0.3, 0.3], True, False),
        ([0.2, 0.3, 0.3, 0.1], True, True),
        ([4, 2, 2], False, False),
        ([2, 4, 8], False, True),
        ([-1, -1, -2], False, False),
        ([0, 0, 0.01], True, False),
        ([0, 0, 0], True, True),
        ([math.nan] * 3, True, True),
        ([math.nan, math.nan, 1], False, False),
    ],
)
def test_last_k(values, higher, stops):
    assert last_k(values, higher, epochs=3, min_gain=0.1) == stops


def test_unlisted_tags_are_not_computed(tmp_path):
    config = experiment(tmp_path)
    config["scoring"]["config"] |= {
        "metrics_computation_config": [{"metric_tag": "f1", "applicable_splits": ["val"]}],
        "loss_computation_config": [],
    }
    assert [metric["name"] for metric in blueprint(config)["metrics"]] == ["f1"]


def test_layer_config_builds_the_same_net_as_the_short_settings():
    from mlgym.components.models import ConvNet

    data = mlgym.DataSpec((1, 8, 8), classes=(0, 1, 2))
    layers = [{"type": "conv", "params": {"in_channels": 1, "out_channels": 4, "kernel_size": 3, "stride": 1}}]
    layers += [{"type": "fc", "params": {"in_features": a, "out_features": b}} for a, b in ((36, 5), (5, 3))]
    assert repr(ConvNet(data, layer_config=layers)) == repr(ConvNet(data, channels=[4], hidden=[5]))
    layers[1]["params"]["in_features"] = 144
    with pytest.raises(ValueError, match="Layer 1 has `in_features: 144`, but receives 36"):
        ConvNet(data, layer_config=layers)
    layers[0]["params"]["strde"] = 2
    with pytest.raises(ValueError, match="Layer 0: `strde`"):
        ConvNet(data, layer_config=layers)
