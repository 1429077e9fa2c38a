from functools import cache
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits

import mlgym
from mlgym.core.registry import components
from mlgym.inference.export import members
from mlgym_openset.neighbour_estimator import NeighbourDistance
from support.exported import assert_as_predicted, served
from support.outside import shared_data
from support.runs import invoke, small, sweep, train

pytestmark = pytest.mark.filterwarnings("ignore:In .* rows")


@pytest.fixture(scope="module", autouse=True)
def operators_read_once():
    """torch parses the source of all its ONNX operators for each export, which is half of the time."""
    from torch.onnx._internal.exporter._registration import onnxscript_apis

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnxscript_apis, "get_torchlib_ops", cache(onnxscript_apis.get_torchlib_ops))
        yield


def exported_by_algorithm(results, folder):
    files = {}
    for job in results.state.jobs.values():
        files[job.id] = folder / f"{job.id}.onnx"
        results.export(files[job.id], job.id)
    return files


def test_a_table_with_gaps_dates_a_threshold_and_other_spellings(churn, customers, tmp_path):
    done = invoke("export", churn.folder, "--output", tmp_path / "model.onnx")
    assert done.exit_code == 0 and "300 rows of the run's data" in done.stdout
    new = customers.astype(object)
    new.loc[0:5, "plan"] = ["Gold", "basic", " Plus", "", "NA", "PRO, ANNUAL"]
    new.loc[6:8, "zip"] = ["1", "1.0", "99"]
    new.loc[9:12, "since"] = ["", "29/02/2000", "1/3/1900", "31/12/2022"]
    new.loc[13, "age"] = np.nan
    new.to_csv(tmp_path / "new.csv", index=False)
    (outputs,) = served((tmp_path / "model.onnx", tmp_path / "new.csv"))
    assert_as_predicted(outputs, churn.predict(tmp_path / "new.csv"))

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert [(given.name, given.shape) for given in session.get_inputs()] == [
        (name, ["rows"]) for name in new.columns[1:6]
    ]
    row = {"age": np.float32([30]), "monthly fee": np.float32([5]), "plan": ["Plus"], "zip": ["01"]}
    assert session.run(["probabilities"], row | {"since": ["13/01/2021"]})[0].shape == (1, 2)
    with pytest.raises(Exception, match="A date in 'since' is not written like 31/01/2000"):
        session.run(None, row | {"since": ["01/13/2021"]})
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%fZ", "%d.%m.%y %H:%M", "%b %d, %Y", "%B %Y"])
def test_dates_are_read_as_pandas_reads_them(spelling):
    from datastack.tables import Field
    from mlgym.inference.export.dates import days_since_1970
    from mlgym.inference.export.graph import Graph

    texts = pd.date_range("1969-01-31 13:05:09", "2068-01-01", periods=400).strftime(spelling)
    graph, field = Graph(), Field("day", "date", date_format="ISO8601" if spelling.startswith("%Y") else spelling)
    graph.output("days", days_since_1970(graph, graph.input("day", str), field, ()), np.float32)
    session = onnxruntime.InferenceSession(graph.model({}).SerializeToString())
    expected = (pd.to_datetime(texts, format=spelling) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_allclose(session.run(None, {"day": [*texts, ""]})[0], [*expected, np.nan], rtol=1.3e-7)


ESTIMATORS = [
    {"use": "logistic_regression"},
    {"use": "ridge"},
    {"use": "random_forest", "n_estimators": 4, "max_depth": 8},
    {"use": "gradient_boosting", "max_iter": 8},
    {"use": "dummy"},
]


def test_every_estimator(churn, tmp_path):
    data = churn.state.launches[-1]["config"]["data"]
    results = train({"data": data, "model": sweep(*ESTIMATORS)}, tmp_path / "run")
    files = exported_by_algorithm(results, tmp_path)
    for job, outputs in zip(files, served(*((file, data["path"]) for file in files.values())), strict=True):
        assert_as_predicted(outputs, results.predict(data["path"], job))


@pytest.mark.parametrize(
    ("table", "new", "settings"),
    [
        ("house_train.csv", "house_test.csv", {"target": "SalePrice", "task": "regression"}),
        ("telco.csv", "telco.csv", {"target": "Churn"}),
    ],
)
def test_an_mlp_and_an_ensemble_on_real_tables(tmp_path, table, new, settings):
    tables = shared_data("tables")
    config = {
        "epochs": 3,
        "batch_size": 256,
        "data": {"use": "table", "path": str(tables / table)} | settings,
        "model": sweep({"use": "mlp", "hidden": [16]}, {"use": "lightgbm", "n_estimators": 10, "learning_rate": 0.3}),
        "optimizer": {"use": "adam", "lr": 0.02},
        "ensemble": "greedy",
    }
    results = train(config, tmp_path / "run")
    assert len(results.members()) == 2
    rows = pd.read_csv(tables / new, dtype=str, keep_default_na=False)
    rows.iloc[::7, 2], rows.iloc[::5, 5], rows.iloc[::9, 8], rows.iloc[::11, 19] = *[""] * 2, "unseen", ""
    rows.to_csv(tmp_path / "new.csv", index=False)
    jobs = [next(iter(results.state.jobs)), results.best_job]
    for job in jobs:
        results.export(tmp_path / f"{job}.onnx", job)
    for job, outputs in zip(
        jobs, served(*((tmp_path / f"{job}.onnx", tmp_path / "new.csv") for job in jobs)), strict=True
    ):
        assert_as_predicted(outputs, results.predict(tmp_path / "new.csv", job))


def test_members_that_differ_only_in_their_tensors_are_traced_once(customers, tmp_path, monkeypatch):
    @mlgym.register("ensemble", "even", backend="ensemble")
    class Even:
        candidates = 1

        def weights(self, count, costs):
            return np.full(count, 1 / count)

    customers.to_csv(tmp_path / "rows.csv", index=False)
    config = {
        "epochs": 1,
        "data": {"use": "table", "path": str(tmp_path / "rows.csv"), "target": "churn"},
        "model": sweep({"use": "mlp", "hidden": [4], "batch_norm": True}, "logistic_regression"),
        "validation": {"use": "cv", "folds": 3},
        "ensemble": "even",
    }
    results = train(config, tmp_path / "run")
    monkeypatch.setattr(members, "traced", counted := Mock(wraps=members.traced))
    assert "On 300 rows of the run's data, ONNX Runtime and `predict` differ by" in results.export(tmp_path / "m.onnx")
    assert (len(results.members()), counted.call_count) == (6, 2)


def test_an_ensemble_for_several_labels(customers, tmp_path):
    frame = customers.assign(old=customers.age > 50, basic=customers.plan == "Basic").drop(columns=["id", "since"])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    data = {"use": "table", "path": str(tmp_path / "rows.csv"), "target": ["old", "basic"], "task": "multilabel"}
    results = train({"data": data, "model": sweep(*ESTIMATORS[:3]), "ensemble": "folds"}, tmp_path / "run")
    results.export(tmp_path / "model.onnx")
    (outputs,) = served((tmp_path / "model.onnx", tmp_path / "rows.csv"))
    assert_as_predicted(outputs, results.predict(frame))


ON_IMAGES = {
    False: ["conv_net", "dae", "ata", "asae", "asaer", "ovr_mlp", "neighbour_distance"],
    True: ["informer", "softmax", "mimo", "deep_ensemble", "duq", "openmax", "c2ae", "neighbour_distance"],
}


def test_these_tests_name_every_model():
    tested = {"mlp", "lightgbm", *ON_IMAGES[False], *ON_IMAGES[True], *(node["use"] for node in ESTIMATORS)}
    offered = {found.variant: found.factory for found in components().values() if found.kind == "model"}
    # These differ from a tested subclass only in their loss.
    for name, subclass in {"oca": "ata", "sae": "asae", "saer": "asaer"}.items():
        assert offered[subclass].forward is offered.pop(name).forward
    assert {name for name in offered if not name.startswith("classic_")} == tested


@pytest.mark.parametrize("multi_class", [False, True])
def test_every_model_on_images(tmp_path, multi_class):
    data = {"use": "open_set", "source": {"use": "digits", "images": True}, "inliers": [0, 4, 7], "outliers": [5]}
    settings = {"conv_net": {"hidden": [8], "channels": [2], "batch_norm": True}, "neighbour_distance": {}}
    config = {
        "epochs": 1,
        "data": data | ({"multi_class": True} if multi_class else {"rest": [1]}),
        "preprocess": ["standardize"],
        "model": sweep(*({"use": name} | settings.get(name, {"hidden": [8]}) for name in ON_IMAGES[multi_class])),
        "optimizer": {"use": "adam", "lr": 0.03},
        "metrics": ["auroc"],
        "select": "val/auroc",
    }
    results = train(config, tmp_path / "run", plain=True)
    files, images = exported_by_algorithm(results, tmp_path), tmp_path / "images.npy"
    np.save(images, load_digits().images[-101:, None].astype(np.float32))
    for job, outputs in zip(files, served(*((file, images) for file in files.values())), strict=True):
        assert_as_predicted(outputs, results.predict(images, job))


@pytest.mark.parametrize("roles", [{"rest": [1]}, {"multi_class": True}])
def test_an_ensemble_in_an_open_set(tmp_path, roles):
    config = {
        "epochs": 1,
        "data": {"use": "open_set", "source": {"use": "digits"}, "inliers": [0, 4, 7], "outliers": [5]} | roles,
        "model": sweep({"use": "neighbour_distance", "k": 3}, "logistic_regression", {"use": "mlp", "hidden": [8]}),
        "ensemble": "algorithms",
    }
    results = train(config, tmp_path / "run", plain=True)
    assert len(results.members()) == 3
    results.export(tmp_path / "model.onnx")
    np.save(rows := tmp_path / "rows.npy", load_digits().data[-101:].astype(np.float32))
    assert_as_predicted(*served((tmp_path / "model.onnx", rows)), results.predict(rows))


@pytest.mark.parametrize(
    ("model", "whole_numbers"),
    [
        ({"use": "neighbour_distance", "k": sweep(1, 3, 5)}, False),
        ({"use": "neighbour_distance", "k": sweep(1, 3, 5)}, True),
        ({"use": "logistic_regression", "C": sweep(0.1, 1, 10)}, False),
        ({"use": "random_forest", "n_estimators": sweep(10, 30), "min_samples_leaf": sweep(1, 3)}, False),
    ],
    ids=["distance", "whole_distances", "logistic_regression", "random_forest"],
)
def test_the_row_that_sets_the_threshold_is_accepted(tmp_path, model, whole_numbers):
    """Without unknown rows for validation, the threshold comes from the score of one known row."""
    y = np.arange(300) % 3
    x = 2 * (np.random.default_rng(0).normal(size=(300, 3)) + 0.7 * y[:, None])
    np.save(rows := tmp_path / "rows.npy", (x.round() if whole_numbers else x).astype(np.float32))
    np.savez(tmp_path / "data.npz", x=np.load(rows), y=y)
    source = {"use": "arrays", "path": str(tmp_path / "data.npz")}
    config = {
        "data": {"use": "open_set", "source": source, "inliers": [0, 1], "outliers": [2], "multi_class": True},
        "model": model,
    }
    results = train(config, tmp_path / "run")
    for job in results.state.jobs:
        results.export(tmp_path / "model.onnx", job)
        assert_as_predicted(*served((tmp_path / "model.onnx", rows)), results.predict(rows, job))


@pytest.mark.parametrize("inlier", [None, 0, 1])
def test_exported_distances_are_rounded_as_those_that_fitted_the_threshold(inlier):
    x, rows = np.random.default_rng(0).normal(size=(2, 100, 7))
    estimator = NeighbourDistance(inlier=inlier, positive=1, random_state=0).fit(x, np.arange(100) % 2)
    (decisions,) = onnxruntime.InferenceSession(estimator.onnx_model().SerializeToString()).run(None, {"x": rows})
    np.testing.assert_allclose(decisions.squeeze(), estimator.decision_function(rows), rtol=0, atol=1e-12)


def own_model(folder, forward, **changes):
    @mlgym.register("model", "mine", replace=True)
    class Mine(torch.nn.Linear):
        def __init__(self, data):
            super().__init__(6, data.n_outputs)

        def forward(self, x):
            return forward(super().forward(x.view(len(x), -1)))

    return train(small(folder, model="mine", epochs=1, **changes), folder / "run", plain=True)


def test_a_regression_of_the_users_whose_data_is_gone(tmp_path):
    x = np.random.default_rng(0).normal(2000, 30, size=(80, 6)).astype(np.float32)
    np.savez(tmp_path / "prices.npz", x=x, y=x[:, :2] * 100.5)
    np.save(tmp_path / "x.npy", x)
    results = own_model(tmp_path, lambda y: y, data={"use": "arrays", "path": str(tmp_path / "prices.npz")}, metrics=[])
    (tmp_path / "prices.npz").unlink()
    assert "made-up rows" in results.export(tmp_path / "model.onnx")
    assert_as_predicted(*served((tmp_path / "model.onnx", tmp_path / "x.npy")), results.predict(x))


@pytest.mark.parametrize(
    ("forward", "obstacle"),
    [
        (lambda y: y if y.sum() > 0 else -y, r"depends on a tensor's values.*\n.*test_onnx.py, line \d+"),
        (lambda y: y + torch.randn_like(y), "draws random numbers"),
        (lambda y: y if y.shape[0] < 500 else -y, "number of rows"),
        (lambda y: y - y.mean(0), "differs from `predict`.*depends on the other rows"),
    ],
    ids=["branch", "random", "rows", "batch"],
)
def test_what_stands_in_the_way_is_named_and_nothing_is_written(tmp_path, forward, obstacle):
    with pytest.raises(mlgym.InputError, match=f"cannot be exported to ONNX: .*{obstacle}"):
        own_model(tmp_path, forward).export(tmp_path / "model.onnx")
    assert not list(tmp_path.glob("*onnx*"))
