import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlgym
from support.runs import blobs, invoke, small, train

FOLDS = {"use": "nested_cv", "outer_folds": 3, "refit": False}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    base = small(folder, epochs=1, validation=FOLDS, metrics=["accuracy", "f1"])
    changes = {
        "a": {},
        "b": {"model": "ridge", "loss": {"use": "cross_entropy", "label_smoothing": 0.1}},
        "macro": {"metrics": [{"use": "f1", "average": "macro"}], "model": "dummy"},
        "folds": {"validation": FOLDS | {"seed": 1}, "model": "dummy"},
        "old/data": {"data": blobs(folder, seed=1, name="other.npz"), "model": "dummy"},
    }
    for name, change in changes.items():
        train(base | change, folder / "runs" / name)
    return folder / "runs"


def test_the_paired_test_is_that_of_nadeau_and_bengio(runs):
    compared = mlgym.compare(runs / "a", mlgym.load(runs / "b"))
    (row,) = compared.comparison().to_dict("records")
    assert row["metric"] == "test/accuracy"  # both select by a loss, but not by the same
    scores = compared.jobs().query("role == 'outer'").pivot(index="outer", columns="run", values="test/accuracy")
    differences = (scores.a - scores.b).to_numpy()
    t = differences.mean() / np.sqrt((1 / 3 + 1 / 2) * differences.var(ddof=1))
    assert (row["difference"], row["p"]) == pytest.approx((differences.mean(), 2 * stats.t.sf(abs(t), 2)))


def test_other_data_folds_or_metrics_are_not_comparable(runs):
    compared = mlgym.compare(runs)
    pairs = compared.comparison("f1").query("first == 'a'").set_index("second")
    assert pairs.reason.dropna().to_dict() == {
        "macro": "not comparable: they do not measure f1 in the same way",
        "folds": "not comparable: the folds differ",
        "data": "not comparable: the data differs",
    }
    assert pairs.p.notna().to_dict() == {"b": True, "folds": False, "macro": False, "data": False}
    assert compared.summary().set_index("run").group.to_dict() == {"a": 1, "b": 1, "folds": 2, "macro": 1, "data": 3}
    with pytest.raises(mlgym.InputError, match="no metric 'f2'"):
        compared.comparison("f2")


def test_every_view_in_every_format(runs):
    for by in ("summary", "job", "config", "epoch", "comparison"):
        shown = {
            format: invoke("results", runs / "a", runs / "b", runs / "folds", "--by", by, "--format", format).stdout
            for format in ("table", "csv", "json", "markdown", "latex")
        }
        assert len(json.loads(shown["json"])) == len(pd.read_csv(io.StringIO(shown["csv"]))) > 0
        assert "\\toprule" in shown["latex"] and "| --" in shown["markdown"] and "──" in shown["table"]
    text = invoke("results", runs).stdout
    assert "5 runs" in text and "a − b" in text and "a and folds are not comparable: the folds differ" in text


def test_equal_names_damage_and_no_runs(runs, tmp_path):
    for name in ("x/run", "y/run", "broken"):
        shutil.copytree(runs / "b", tmp_path / name)
    (tmp_path / "broken/events.jsonl").write_text("{\n{}\n")
    done = invoke("results", tmp_path, "--format", "json")
    assert [row["run"] for row in json.loads(done.stdout)] == [str(tmp_path / "x/run"), str(tmp_path / "y/run")]
    assert "is damaged" in done.stderr
    refused = invoke("results", runs, tmp_path / "x/run/weights")
    assert refused.exit_code == 2 and "not a run folder" in refused.stderr
