"""Mistakes point into the user's own file."""

import re

import pytest

import mlgym
from mlgym.api import read_study
from support.classic import TARGET, blueprint, component, entry, experiment, save, stopping, swept
from support.outside import ROOT
from support.runs import invoke

FOLDER = ROOT / "configs" / "classic"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("component_name: three_splits", "component_name: three_split", "Did you mean 'three_splits'"),
        ("subscription: train}", "subscription: trian}", "no split 'trian' here. Did you mean 'train'"),
        ("val: {strategy", "vall: {strategy", "no split 'vall'"),
        ("train: {train: 0.7", "trai: {train: 0.7", "no split 'trai'"),
        ("\nevaluator:", "\nevalutor:", "must be named 'evaluator'"),
        ("variant_key: FUTURE", "variant_key: FUTUR", "Did you mean 'FUTURE'"),
        ("component_type_key: TRAINER", "component_type_key: TRAINR", "Did you mean 'TRAINER'"),
        ("batch_size: 50", "batchsize: 50", "no field 'batchsize'. Did you mean 'batch_size'"),
        ("batch_size: 50", "batch_size: 0", "'batch_size' cannot be 0"),
        ("lr: {sweep", "rate: {sweep", "no setting 'rate'"),
        ("optimizer_key: ADAM", "optimizer_key: ADAMM", "There is no optimizer 'ADAMM'"),
        ("subscription: conv_net", "subscription: conv_nett", "Did you mean 'conv_net'"),
        ("dataset_identifier: mnist", "dataset_identifier: mnst", "Did you mean 'mnist'"),
        ("key: CrossEntropyLoss", "key: CrossEntropy_Los", "Did you mean 'CrossEntropyLoss'"),
        ("key: F1_SCORE", "key: F1_SCOR", "Did you mean 'F1_SCORE'"),
        ("key: ARG_MAX", "key: ARG_MAXX", "Did you mean 'ARG_MAX'"),
        ("strategy: WEIGHTED_RANDOM", "strategy: WEIGHTED", "Did you mean 'WEIGHTED_RANDOM'"),
        ("subscription_key: *guess", "subscription_key: digit_gues", "Did you mean 'digit_guess'"),
        ("subscription_key: *guess", "subscription_key: [a, b]", "Return a flat dict"),
        ("subscription_key: *guess", "subscription_key: *logits", "needs classes, not scores"),
        ("{average: macro}", "{average: macor}", "'average' cannot be"),
        ("{average: macro}", "{average: null}", "A metric is one number"),
        ("{average: macro}", "{average: macro, tag: x}", "belongs beside `params`"),
        ("{average: macro}", "{average: macro, labels: [1]}", "Register a metric"),
        ("    seed: 2\n\nimage", "      seed: 2\n\nimage", "belongs beside `split_configs`"),
        ("id: id_conv_mnist_standard_collator", "id: id_mine", 'mlgym.register("collator", "id_mine")'),
        ("batch_size: 50", "batch_size: {injectable: {id: id_size}}", "Nothing is injected for 'id_size'"),
        ("component_name: mnist,", "component_name: three_splits,", "make a cycle"),
        ("component_name: models,", "component_name: losses,", "but a MODEL_REGISTRY is needed"),
        ("model_info:", "modl_info:", "Did you mean 'model_info'"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, old, new, message):
    text = (FOLDER / "mnist_conv_net.yml").read_text()
    line = text[: text.index(old) + 1].count("\n") + 1
    (tmp_path / "a.yml").write_text(text.replace(old, new, 1))
    with pytest.raises(mlgym.InputError, match=rf"a\.yml:{line}: .*{re.escape(message)}"):
        read_study(tmp_path / "a.yml", {"epochs": 1})


def test_no_part_of_a_file_can_raise_anything_but_a_message(tmp_path):
    """Every value in turn is replaced by one of another shape."""
    config = experiment(tmp_path, early_stopping_strategy=stopping())

    def places(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    refused = 0
    for index, (owner, key) in enumerate(list(places(config))):
        before, owner[key] = owner[key], [None, 7, [["a"]], {"a": {}}, "a", swept(7, {})][index % 6]
        try:
            read_study(config)
        except mlgym.InputError as error:
            refused += bool(str(error))
            assert str(error), key
        owner[key] = before
    assert refused > 150


def test_mistakes_in_different_components_come_at_once(tmp_path):
    config = experiment(tmp_path, lr_schedular=component("LR_SCHEDULER", {"lr_scheduler_key": "dummy"}))
    del config["epochs"]
    config["optimizer"]["config"]["param"] = {}
    config["loaders"]["config"]["weigthed_sampling_split_name"] = "trian"
    done = invoke("run", "--config", save(tmp_path / "a.yml", config), "--workers", 0)
    assert done.exit_code == 2
    for part in ("--set epochs=N", "must be named 'lr_scheduler'", "no field 'param'", "no split 'trian'"):
        assert part in done.stderr


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (stopping("test"), "The test split 'test' may not stop training.*Name 'val'"),
        (stopping("train"), "The training rows may not stop training"),
        (stopping("vall"), "Did you mean 'val'"),
        (stopping(tag="f2"), "No metric or loss has the tag 'f2'"),
        (stopping(tag="ce"), "'ce' is better when lower"),
    ],
)
def test_stopping_needs_a_validation_score(tmp_path, rule, message):
    with pytest.raises(mlgym.InputError, match=message):
        read_study(experiment(tmp_path, early_stopping_strategy=rule))


@pytest.mark.parametrize(
    ("name", "changed", "message"),
    [
        (
            "lr_scheduler",
            component("LR_SCHEDULER", {"lr_scheduler_key": "LambdaLR", "params": {"lr_lambda": "e"}}),
            "Blueprint.inject",
        ),
        (
            "lr_scheduler",
            component("LR_SCHEDULER", {"lr_scheduler_key": "hugging_face_scheduler", "params": {"name": "polynomial"}}),
            "polynomial_lr",
        ),
        ("models", component("MODEL_REGISTRY", None, "MINE"), "add your entries with mlgym.register"),
        (
            "splits",
            component(
                "ITERATOR_VIEW",
                {"applicable_split": "train", "split_indices": {"injectable": {"id": "id_split_indices"}}},
                iterators="dataset",
            ),
            "validation_config_path",
        ),
    ],
)
def test_what_is_refused_names_its_replacement(tmp_path, name, changed, message):
    with pytest.raises(mlgym.InputError, match=message):
        read_study(experiment(tmp_path, **{name: changed}))


def test_calibration_gaps_by_bin_are_refused(tmp_path):
    config = experiment(tmp_path)
    metric = entry("EXPECTED_CALIBRATION_ERROR", "ece", num_bins=3, class_label=1, sum_up_bins=False)
    config["scoring"]["config"]["metrics_config"] = [metric]
    with pytest.raises(mlgym.InputError, match=r"Results\.predictions"):
        read_study(config)


def test_each_ignored_field_gets_one_line(tmp_path):
    config = experiment(tmp_path, spare=component("METRIC_REGISTRY"))
    config["repository"]["config"] = {"storage_connector_path": "./file_storage/"}
    config["loaders"]["config"] |= {"seeds": [0, 1, 2], "label_pos": swept(1, 2)}
    config["model"]["config"]["model_type"] = "net"
    config["scoring"]["config"] |= {"train_split_name": "train", "show_progress": True}
    done = invoke("run", "--config", save(tmp_path / "a.yml", config), "--workers", 0, "--dry-run")
    lines = done.stderr.splitlines()
    named = ["storage_connector_path", "seeds", "model_type", "train_split_name", "show_progress", "spare", "sweep"]
    assert done.exit_code == 0
    assert [sum(name in line.partition(": ")[2] for line in lines) for name in named] == [1] * len(lines)


def test_setting_an_anchor_is_refused_since_its_aliases_would_not_follow():
    with pytest.raises(mlgym.InputError, match=r"--set global_config\.seed: .*each place"):
        read_study(FOLDER / "run_config.yml", {"global_config.seed": 5})


def test_a_key_of_the_short_spelling_heeds_its_subscriptions_or_refuses_them(tmp_path):
    config = experiment(tmp_path)
    config["collate"]["config"]["collator_params"]["sample_publication_key"] = "x"
    config["training"]["config"]["loss_fun_config"] = entry("lp", "lp") | {TARGET: "x"}
    config["scoring"]["config"]["metrics_config"] = [entry("f1", "f1")]
    assert blueprint(config)["loss"]["against"] == "inputs"
    for metric, message in [
        (entry("f1", "f1", "guess"), "and no other"),
        (entry("f1", "f1") | {TARGET: "x"}, "inputs"),
    ]:
        config["scoring"]["config"]["metrics_config"] = [metric]
        with pytest.raises(mlgym.InputError, match=message):
            read_study(config)
