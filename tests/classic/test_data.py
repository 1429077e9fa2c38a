"""The iterator components, loaders and validation files, against the rows that plain Python picks."""

import random

import numpy as np
import pytest
import torch
from sklearn.model_selection import KFold, StratifiedKFold

import datastack
import mlgym
from datastack import MemoryStorage
from mlgym.api import read_study
from mlgym.planning.plan import Plan
from mlgym.runs.state import RunState
from support.classic import blueprint, component, experiment, feed_from, model, save, scores, stopping, write_rows
from support.runs import train

ALL = ["train", "val", "test"]


def folds(config):
    """Each fold's role, and its splits as samples and labels."""
    (prepared,) = Plan(read_study(config), MemoryStorage(), RunState()).prepared.values()
    rows = prepared.source.data.rows
    return [(fold.role, {name: rows.take(part) for name, part in fold.splits.items()}) for fold in prepared.folds]


def assert_rows(split, x, y, rows):
    np.testing.assert_array_equal(split[0], x[rows])
    np.testing.assert_array_equal(split[1], y[rows])


def through(folder, type_key, settings, **changes):
    return feed_from(experiment(folder, view=component(type_key, settings, iterators="splits"), **changes), "view")


def dealt():
    order = list(range(120))
    random.Random(2).shuffle(order)
    return {"train": np.array(order[:90]), "val": np.array(order[90:]), "test": np.arange(120, 160)}


@pytest.mark.parametrize("cached", [False, True])
def test_a_split_draws_the_originals_rows(tmp_path, cached):
    ((_, splits),) = folds(through(tmp_path, "IN_MEMORY_DATASET_ITERATORS", None) if cached else experiment(tmp_path))
    for name, rows in dealt().items():
        assert_rows(splits[name], *write_rows(tmp_path), rows)


def test_a_stratified_split_keeps_the_mix(tmp_path):
    config = experiment(tmp_path)
    config["splits"]["config"]["stratified"] = True
    ((_, splits),) = folds(config)
    counts = np.bincount(write_rows(tmp_path)[1][:120])
    assert len(splits["val"][1]) == 30
    assert np.abs(np.bincount(splits["val"][1]) - counts / 4).max() < 1


def test_filtering_keeps_labels_as_the_positions_of_logits(tmp_path):
    settings = {"filtered_labels": [0, 2, 7], "applicable_splits": ["train", "val"]}
    config, (x, y) = through(tmp_path, "FILTERED_LABELS_ITERATOR", settings), write_rows(tmp_path)
    ((_, splits),) = folds(config)
    assert_rows(splits["val"], x, y, [row for row in dealt()["val"] if y[row] != 1])
    assert_rows(splits["test"], x, y, dealt()["test"])
    config["view"]["config"]["applicable_splits"] = ALL
    results = train(config, tmp_path / "run")
    logits = results.model()(torch.from_numpy(x[120:][y[120:] != 1]))
    assert list(results.predictions()["prediction"]) == logits.argmax(1).tolist()


def test_mapped_labels_can_swap(tmp_path):
    rules = [{"previous_labels": [0], "new_label": 1}, {"previous_labels": [1, 9], "new_label": 0}]
    ((_, splits),) = folds(through(tmp_path, "MAPPED_LABELS_ITERATOR", {"mappings": rules, "applicable_splits": ALL}))
    x, y = write_rows(tmp_path)
    assert_rows(splits["train"], x, np.array([1, 0, 2])[y], dealt()["train"])


def test_shuffling_reorders_only_the_listed_splits(tmp_path):
    settings = {"seeds": {"train": 5}, "applicable_splits": ["train"]}
    ((_, splits),), (x, y) = folds(through(tmp_path, "SHUFFLED_DATASET_ITERATORS", settings)), write_rows(tmp_path)
    assert_rows(splits["train"], x, y, np.random.default_rng(5).permutation(dealt()["train"]))
    assert_rows(splits["val"], x, y, dealt()["val"])


def test_views_and_combinations(tmp_path):
    indices = {"a": list(range(50)), "b": list(range(60, 90)), "c": [119, 100, 101, 102]}
    view = component("ITERATOR_VIEW", {"applicable_split": "train", "split_indices": indices}, iterators="dataset")
    new = {"train": ("views", ["b", "a"]), "val": ("views", ["c"]), "test": ("official", ["test"])}
    rules = [{"new_split": n, "old_splits": [{"iterators_name": i, "splits": s}]} for n, (i, s) in new.items()]
    both = component("COMBINED_DATASET_ITERATORS", {"combine_configs": rules}, views="view", official="dataset")
    config = feed_from(experiment(tmp_path, view=view, both=both), "both")
    ((_, splits),), (x, y) = folds(config), write_rows(tmp_path)
    assert_rows(splits["train"], x, y, indices["b"] + indices["a"])
    assert_rows(splits["val"], x, y, indices["c"])
    indices["c"][0] = 0
    with pytest.raises(mlgym.InputError, match="1 rows are in both 'train' and 'val'"):
        folds(config)


def test_features_are_encoded_from_the_training_rows_alone(tmp_path):
    encodings = [
        {"feature_type": kind, "feature_names": [column], "train_split": "train"}
        for kind, column in (("categorical", 1), ("continuous", 2))
    ]
    config = through(
        tmp_path,
        "FEATURE_ENCODED_ITERATORS",
        {"feature_encoding_configs": encodings, "applicable_splits": ALL},
        shape=(3,),
    )
    x, y = write_rows(tmp_path, shape=(3,))
    x[:, 1] = np.resize([7, -2, 0.5], 160)
    x[-1, 1] = 99
    np.savez(tmp_path / "rows.npz", x=x[:120], y=y[:120], x_test=x[120:], y_test=y[120:])
    encoded = train(config, tmp_path / "run").model().preprocess(torch.from_numpy(x))
    fitted = x[dealt()["train"], 2]
    expected = np.c_[x[:, 0], x[:, 1:2] == [-2, 0.5, 7], (x[:, 2] - fitted.mean()) / fitted.std()]
    np.testing.assert_allclose(encoded, expected, atol=1e-5)


def test_one_hot_targets_set_the_number_of_outputs(tmp_path):
    config = through(tmp_path, "ONE_HOT_ENCODED_TARGETS_ITERATOR", {"target_vector_size": 5, "applicable_splits": ALL})
    config["training"]["config"]["loss_fun_config"]["key"] = "BCEWithLogitsLoss"
    assert train(config, tmp_path / "run").model().model.layers[-1].out_features == 5


@pytest.mark.parametrize(
    ("variant", "settings", "sampler"),
    [
        ("DEFAULT", {"seeds": [0, 1, 2]}, "shuffled"),
        ("DEFAULT", {"weigthed_sampling_split_name": "train", "label_pos": 2, "seeds": {"train": 3}}, "balanced"),
        ("FUTURE", {}, "in_order"),
        ("FUTURE", {"sampling_strategies": {"train": {"strategy": "IN_ORDER", "seed": 1}}}, "in_order"),
        ("FUTURE", {"sampling_strategies": {"train": {"strategy": "RANDOM"}}}, "shuffled"),
        ("FUTURE", {"sampling_strategies": {"train": {"strategy": "WEIGHTED_RANDOM", "label_pos": 1}}}, "balanced"),
    ],
)
def test_loaders(tmp_path, variant, settings, sampler):
    config = experiment(tmp_path)
    config["loaders"] |= {"variant_key": variant, "config": settings | {"drop_last": True}}
    job_config = blueprint(config)
    assert (job_config["sampler"]["use"], job_config["batch_size"], job_config["drop_last"]) == (
        f"sampler/{sampler}",
        1,
        True,
    )


def test_a_swept_loader_seed_gives_repeats(tmp_path):
    config = experiment(tmp_path, model=model(seed=None))
    config["loaders"]["config"]["seeds"] = {"train": {"sweep": "absolute", "values": [4, 5]}}
    assert read_study(config).seeds == [4, 5]


def test_without_a_validation_split_the_test_rows_still_decide_nothing(tmp_path):
    config = feed_from(experiment(tmp_path), "dataset", ["train", "test"])
    ((_, splits),) = folds(config)
    assert {name: len(y) for name, (_, y) in splits.items()} == {"train": 108, "val": 12, "test": 40}
    assert any("10% of the training rows serve as `val`" in note for note in read_study(config).notes)


def cross_validated(folder, top, held, settings, **changes):
    indices = {"applicable_split": "train", "split_indices": {"injectable": {"id": "id_split_indices"}}}
    view = component("ITERATOR_VIEW", indices | {"view_tags": {"a": 1}}, iterators="dataset")
    information = component("CV_INFORMATION", {"fold": {"injectable": {"id": "id_val_fold_id"}}})
    config = experiment(folder, view=view, cv_experiment_information=information, **changes)
    scheme = {"iterator_key": "dataset", "split_key": "train", "config": settings | {"target_pos": 1, "seed": 4}}
    save(folder / "cv.yml", {"global_config": {}, top: scheme})
    save(folder / "grid.yml", feed_from(config, "view", ["train", held]))
    paths = {"gs_config_path": "grid.yml", "validation_config_path": "cv.yml"}
    return save(folder / "run_config.yml", {"run_configuration": {"type": "train", "config": paths}})


@pytest.mark.parametrize(("stratified", "shuffle"), [(True, True), (False, True), (True, False)])
def test_cross_validation_has_scikit_learns_folds(tmp_path, stratified, shuffle):
    settings = {"num_folds": 3, "stratification": stratified, "shuffle": shuffle}
    found, (x, y) = folds(cross_validated(tmp_path, "CROSS_VALIDATION", "val", settings)), write_rows(tmp_path)
    splitter = (StratifiedKFold if stratified else KFold)(3, shuffle=shuffle, random_state=4 if shuffle else None)
    assert [role for role, _ in found] == ["trial"] * 3 + ["refit"]
    for (_, splits), (rows, held) in zip(found, splitter.split(x[:120], y[:120]), strict=False):
        assert_rows(splits["train"], x, y, rows)
        assert_rows(splits["val"], x, y, held)


@pytest.mark.parametrize(
    ("top", "inner"), [("NESTED_CROSS_VALIDATION", True), ("NESTED_CV", False), ("NestedCV", True)]
)
def test_nested_cross_validation_stops_on_the_inner_fold_that_is_called_test(tmp_path, top, inner):
    settings = {"num_outer_loop_folds": 2, "num_inner_loop_folds": 2, "shuffle": True}
    settings |= {"outer_stratification": True, "inner_stratification": inner}
    config = cross_validated(tmp_path, top, "test", settings, early_stopping_strategy=stopping("test"))
    found, (x, y) = folds(config), write_rows(tmp_path)
    rows, test = next(StratifiedKFold(2, shuffle=True, random_state=4).split(x[:120], y[:120]))
    _, val = next((StratifiedKFold if inner else KFold)(2, shuffle=True, random_state=4).split(rows, y[rows]))
    assert_rows(found[0][1]["val"], x, y, rows[val])
    assert_rows(found[4][1]["test"], x, y, test)
    if top != "NestedCV":
        results = train(config, tmp_path / "run")
        assert "val/f1" in scores(results)
        assert "Results of nested cross-validation" in repr(results)


@pytest.mark.parametrize("relation", ["group", "time", "npz"])
def test_related_rows_are_not_divided_at_random(tmp_path, relation):
    (tmp_path / "t.csv").write_text("x,site,y\n" + "".join(f"{row}.5,{row // 4},{row % 2}\n" for row in range(80)))
    split = {"split": "train", "path": str(tmp_path / "t.csv"), "target": "y", relation: "site"}
    if relation == "npz":
        np.savez(tmp_path / "t.npz", x=np.arange(80.0)[:, None], y=np.arange(80) % 2, groups=np.arange(80) // 4)
        split = {"split": "train", "path": str(tmp_path / "t.npz")}
    source = {"dataset_identifier": "arrays" if relation == "npz" else "table", "split_configs": [split]}
    dataset = component("DATASET_ITERATORS", source, repository="repository")
    config = feed_from(experiment(tmp_path, dataset=dataset), "splits", ["train", "val"])
    config["splits"]["requirements"][0]["subscription"] = ["train"]
    settings = {"num_folds": 2, "stratification": True, "shuffle": True}
    for divided in (config, cross_validated(tmp_path, "CROSS_VALIDATION", "val", settings, dataset=dataset)):
        with pytest.raises(mlgym.InputError, match="ignore the groups or times"):
            train(divided, tmp_path / "run")
    del config["splits"]
    config = feed_from(config, "dataset", ["train"]) | {"validation": "cv"}
    assert not read_study(config).notes
    for _, splits in folds(config):
        assert not {x // 4 for x in splits["train"][0][:, 0]} & {x // 4 for x in splits["val"][0][:, 0]}


def test_rows_are_copied_once_on_their_way_through_splits(tmp_path, monkeypatch):
    copied, in_memory = [], datastack.in_memory
    monkeypatch.setattr(datastack, "in_memory", lambda rows: copied.append(len(rows)) or in_memory(rows))
    folds(experiment(tmp_path))
    assert set(copied) == {160}  # by the file's reader and by the whole, and by no part
