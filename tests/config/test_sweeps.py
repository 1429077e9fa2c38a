import itertools
import math
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlgym.api import read_study
from mlgym.config.document import parse_overrides

BASE = {"epochs": 1, "data": "digits", "model": "mlp", "metrics": ["f1"], "select": "val/f1"}


def study(tmp_path, text, *overrides):
    (tmp_path / "c.yaml").write_text("epochs: 1\ndata: digits\n" + textwrap.dedent(text))
    return read_study(tmp_path / "c.yaml", parse_overrides(list(overrides)))


def params(found):
    return [tuple(point.params.values()) for point in found.configs]


def test_f9_scientific_notation_is_a_number_everywhere(tmp_path):
    text = "model: mlp\noptimizer: {use: adam, lr: 1e-3, weight_decay: {sweep: [1e-4, 2E+0]}}"
    optimizers = [point.job_config["optimizer"][0] for point in study(tmp_path, text, "optimizer.eps=1e-7").configs]
    assert [(node["lr"], node["weight_decay"], node["eps"]) for node in optimizers] == [
        (1e-3, 1e-4, 1e-7),
        (1e-3, 2, 1e-7),
    ]


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(1, 50), min_size=1, max_size=4, unique=True), min_size=1, max_size=4))
def test_a_grid_is_the_product_in_the_order_written(axes):
    found = read_study(BASE | {"model": {"use": "mlp", "hidden": [{"sweep": values} for values in axes]}})
    assert [tuple(point.job_config["model"]["hidden"]) for point in found.configs] == list(itertools.product(*axes))
    assert list(found.configs[0].params) == [f"model.hidden.{index}" for index in range(len(axes))]


def test_whole_nodes_are_swept_with_their_own_sweeps(tmp_path):
    found = study(
        tmp_path,
        """
        metrics: [f1]
        select: val/f1
        model:
          sweep: absolute
          values: [{use: mlp, dropout: {sweep: [0, 0.5]}}, {use: dae}]
        """,
    )
    assert [(point.algorithm, point.params) for point in found.configs] == [
        ("mlp", {"model": "mlp", "model.dropout": 0}),
        ("mlp", {"model": "mlp", "model.dropout": 0.5}),
        ("dae", {"model": "dae"}),
    ]
    assert [point.job_config["loss"]["use"] for point in found.configs] == ["loss/default", "loss/default", "loss/dae"]


def test_ranges(tmp_path):
    text = """
        model: {use: mlp, hidden: [{sweep: log, start: 16, stop: 64, num: 3}]}
        optimizer: {use: adam, lr: {sweep: linear, start: 0.1, stop: 0.3, num: 3}}
    """
    assert params(study(tmp_path, text)) == list(itertools.product([16, 32, 64], [0.1, 0.2, 0.3]))


@pytest.mark.parametrize(
    "text",
    [
        "batch_size: {sweep: [8, 16], link: a}\nmodel: {use: mlp, hidden: [{sweep: [8, 16], link: a}]}",
        "batch_size: &size {sweep: [8, 16]}\nmodel: {use: mlp, hidden: [*size]}",
        "components: {size: {sweep: [8, 16]}}\nbatch_size: {ref: size}\nmodel: {use: mlp, hidden: [{ref: size}]}",
        "batch_size: {sweep: [8, 16]}\nmodel: {use: mlp, hidden: [{ref: batch_size}]}",
    ],
)
def test_sweeps_that_move_together(tmp_path, text):
    blueprints = [point.job_config for point in study(tmp_path, text).configs]
    assert [(config["batch_size"], config["model"]["hidden"]) for config in blueprints] == [(8, [8]), (16, [16])]


def test_a_sweep_in_a_component_that_is_not_chosen_adds_no_jobs(tmp_path):
    text = """
        components: {a: {use: mlp, dropout: {sweep: [0, 0.1, 0.2]}}, b: {use: mlp, hidden: []}}
        model: {sweep: [{ref: a}, {ref: b}]}
    """
    assert params(study(tmp_path, text)) == [("a", 0), ("a", 0.1), ("a", 0.2), ("b",)]


def test_values_that_come_to_the_same_thing_are_one_point(tmp_path):
    assert len(study(tmp_path, "model: mlp\noptimizer: {use: adam, lr: {sweep: [1, 1.0, 0.1, 1e-1]}}").configs) == 2


def test_random_search_is_seeded_and_gives_each_algorithm_and_experiment_all_trials():
    def points(trials, seed=0):
        config = BASE | {
            "validation": {"use": "holdout", "val": {"sweep": [0.1, 0.2]}},
            "model": {"sweep": ["mlp", "dae"]},
            "optimizer": {"use": "adam", "lr": {"sweep": "log", "start": 1e-5, "stop": 1e-1}},
            "search": {"use": "random", "trials": trials, "seed": seed},
        }
        return params(read_study(config))

    many = points(200)
    assert len(set(many)) == 800
    assert set(points(5)) < set(many)
    assert points(5) == points(5) != points(5, seed=1)
    assert all(1e-5 <= lr <= 1e-1 for _, _, lr in many)
    assert 0.4 < sum(lr < 1e-3 for _, _, lr in many) / 800 < 0.6


def test_random_search_in_a_small_grid_or_an_enormous_one():
    search = {"search": {"use": "random", "trials": 10}}
    assert sorted(params(read_study(BASE | search | {"batch_size": {"sweep": [1, 2, 3]}}))) == [(1,), (2,), (3,)]
    model = {"use": "mlp", "hidden": [{"sweep": list(range(1, 100))} for _ in range(20)]}
    assert len(read_study(BASE | search | {"model": model}).configs) == 10


def test_overrides_reach_into_lists_and_shorthands_and_leave_aliases_alone(tmp_path):
    text = "components: {}\nmodel: {use: conv_net, channels: &w [4, 4], hidden: *w}\noptimizer: sgd"
    found = study(tmp_path, text, "model.hidden.1=9", "optimizer.lr={sweep: [1, 2]}", "seed={sweep: [3, 4]}")
    model, (optimizer,) = found.configs[1].job_config["model"], found.configs[1].job_config["optimizer"]
    assert (model["channels"], model["hidden"], found.seeds) == ([4, 4], [4, 9], [3, 4])
    assert (optimizer["use"], optimizer["lr"]) == ("optimizer/sgd", 2)


def test_extends_keeps_paths_relative_to_the_file_that_has_them(tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common" / "rows.csv").touch()
    (tmp_path / "common" / "base.yaml").write_text(
        "epochs: 9\nmodel: mlp\ndata: {use: table, path: rows.csv, target: y}"
    )
    (tmp_path / "c.yaml").write_text("extends: common/base.yaml\nepochs: 2")
    (point,) = read_study(tmp_path / "c.yaml").configs
    assert (point.job_config["epochs"], point.job_config["data"]["path"]) == (2, "common/rows.csv")


def test_a_random_search_over_integers_gives_as_many_configs_as_trials():
    sizes = {"sweep": "log", "start": 1, "stop": 64, "integers": True}
    assert len(read_study(BASE | {"batch_size": sizes, "search": {"use": "random", "trials": 20}}).configs) == 20


def test_overrides_apply_in_order_and_find_keys_that_are_numbers(tmp_path):
    data = "data={use: relabel, source: {use: digits}, labels: {1: 0}}"
    found = study(tmp_path, "model: mlp", "data.labels.1=5", data, "data.labels.1=2")
    assert found.configs[0].job_config["data"]["labels"] == {"@pairs": [[1, 2]]}


def test_a_dict_extends_files(tmp_path):
    (tmp_path / "base.yaml").write_text("batch_size: 7\nepochs: 9")
    blueprint = read_study(BASE | {"extends": tmp_path / "base.yaml"}).configs[0].job_config
    assert (blueprint["batch_size"], blueprint["epochs"]) == (7, 1)


def test_scalars_follow_yaml_1_2():
    expected = {"1_1": "1_1", "1_0.5": "1_0.5", "100_000": 100000, "0x1F": 31, "0o17": 15, "010": 10, "1e-3": 0.001}
    expected |= {"1.": 1.0, "-.inf": -math.inf, ".nan": math.nan, "no": "no"}
    assert repr({text: parse_overrides([f"a={text}"])["a"] for text in expected}) == repr(expected)


def test_an_empty_list_of_preprocessing_is_not_the_default(tmp_path):
    def steps(text):
        return [node["use"] for node in study(tmp_path, f"model: mlp\n{text}").configs[0].job_config["preprocess"]]

    assert steps("") == ["preprocess/default"]
    assert steps("preprocess: []") == []
