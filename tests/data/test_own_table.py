"""From the shortest config for a user's table to its predictions."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mlgym
from mlgym.core.builder import Builder
from mlgym.data.table import table
from mlgym.data.validators import nested_cv
from support.outside import shared_data
from support.runs import invoke, train, write_config


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200).round(4), "z": rng.normal(size=200).round(4)})
    return frame.assign(y=np.where(frame.x + 0.3 * rng.normal(size=200) > 0, "up", "down"))


@pytest.fixture
def configure(tmp_path):
    def configure(frame, data=(), **changes):
        frame.to_csv(tmp_path / "t.csv", index=False)
        node = {"use": "table", "path": str(tmp_path / "t.csv"), "target": "y", **dict(data)}
        return {"epochs": 20, "data": node, "model": "mlp"} | changes

    return configure


@pytest.fixture
def run(tmp_path, configure):
    return lambda frame, out="run", **changes: train(configure(frame, **changes), tmp_path / out)


def score(results, metric):
    return results.summary().iloc[0][f"test/{metric}"]


def words(results):
    return " ".join(str(results).split())


def predict(results, content, *options):
    (results.folder.parent / "new.csv").write_text(content)
    return invoke("predict", results.folder, "--input", results.folder.parent / "new.csv", *options)


def test_numbers_are_standardised_unless_preprocess_is_given(run, rows):
    frame = rows.assign(x=3000 + 800 * rows.x, c=rows.y, y=20 - 6 * rows.x + rows.z)
    results = run(frame, metrics=["r2"])
    assert score(results, "r2") > 0.9
    raw = results.batches()["val"].x
    scaled = results.model().preprocess(raw)
    assert abs(scaled[:, 0].mean()) < 0.5 < scaled[:, 0].std() < 1.5
    assert set(scaled[:, 2:].flatten().tolist()) == {0, 1}
    assert torch.equal(run(frame, "none", preprocess=[], epochs=1).model().preprocess(raw)[:, :2], raw[:, :2])


def test_other_data_is_not_scaled(tmp_path):
    assert not len(train({"epochs": 1, "data": "digits", "model": "mlp"}, tmp_path).model().preprocess)


@pytest.mark.parametrize(("offset", "slope", "optimizer"), [(3e-4, 5e-5, "adam"), (180_000, 50_000, "sgd")])
def test_regression_trains_whatever_the_targets_units(run, rows, offset, slope, optimizer):
    frame = rows.assign(y=offset + slope * (rows.x + 1e-5))
    results = run(frame, metrics=["r2"], optimizer={"use": optimizer, "lr": 0.02})
    assert score(results, "r2") > 0.95
    assert results.predict(pd.DataFrame({"x": [1.0], "z": [0.0]})).prediction[0] == pytest.approx(offset + slope, 0.05)


def test_a_row_counter_leaks_nothing_and_the_summary_says_what_was_used(run, rows, configure, tmp_path):
    frame = pd.DataFrame({"X": range(1, 201), "noise": rows.z, "kind": rows.y, "y": ["a"] * 100 + ["b"] * 100})
    results = run(frame, metrics=["accuracy"])
    assert score(results, "accuracy") < 0.7
    assert "no better than guessing the commonest class" in words(results)
    dry_run = invoke("run", "--config", write_config(tmp_path, configure(frame)), "--dry-run", "--out", tmp_path / "d")
    for text in (words(results), dry_run.stdout):
        for note in ("Inputs read as numbers: noise.", "as categories: kind.", "Left out: X (counts the rows)."):
            assert note in text


def test_an_honest_table_gets_no_warning(run, rows):
    text = words(run(rows, metrics=["accuracy"]))
    assert not any(warning in text for warning in ("no better", "leak", "dates"))


def test_a_winner_that_is_no_better_than_the_mean(run, rows):
    assert "no better than guessing the mean" in words(run(rows[["x"]].assign(y=rows.z)))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_column_that_gives_the_target_away(run, rows, task):
    frame = rows.assign(alive=rows.y.map({"up": "yes", "down": "no"}))
    if task == "regression":
        frame = rows.assign(y=np.exp(rows.x + rows.z), alive=rows.x + rows.z)
    text = words(run(frame, epochs=1))
    assert "'alive' alone gives the target away" in text
    assert text.count("gives the target away") == 1


@pytest.mark.parametrize(("data", "warns"), [({}, True), ({"drop": "day"}, True), ({"time": "day"}, False)])
def test_dates_under_a_random_split(run, rows, data, warns):
    frame = rows.assign(day=pd.date_range("2024-01-01", periods=200))
    assert ("set `time: day`" in words(run(frame, data=data, epochs=1))) == warns


@pytest.mark.parametrize("changes", [{}, {"data": {"numeric": "income"}, "preprocess": ["standardize"]}])
def test_a_column_that_was_empty_in_training_has_no_effect(run, rows, changes):
    results = run(rows.assign(income=np.nan), **changes)
    predicted = results.predict(pd.DataFrame({"x": [-2, -2], "z": 0, "income": [np.nan, 50_000]}))
    assert predicted.prediction.tolist() == ["down", "down"]
    assert predicted.score[0] == pytest.approx(predicted.score[1])


def test_nor_has_one_that_was_constant(run, rows):
    predicted = run(rows.assign(income=0)).predict(pd.DataFrame({"x": [-2, -2], "z": 0, "income": [0, 50_000]}))
    assert predicted.score[0] == pytest.approx(predicted.score[1])


@pytest.mark.parametrize(
    ("changes", "statistic"),
    [({}, "mean"), ({"preprocess": []}, "mean"), ({"preprocess": [{"use": "impute", "strategy": "median"}]}, "median")],
)
def test_gaps_are_filled_from_the_training_rows_and_counted(run, rows, changes, statistic):
    results = run(rows, epochs=2, **changes)
    held_out = pd.concat([results.predictions(split=split).row for split in ("val", "test")])
    answer = predict(results, f"x,z\n1,\n1,{rows.z.drop(held_out).agg(statistic)}\n")
    with_gap, filled = pd.read_csv(io.StringIO(answer.stdout)).score
    assert with_gap == pytest.approx(filled, abs=1e-6)
    assert "In 1 of 2 rows, 'z' is missing" in answer.stderr


@pytest.mark.parametrize(
    ("up", "down", "shown"),
    [("+", "-", "+"), ("+1", "-1", "+1"), ("01", "10", "01"), ("TRUE", "FALSE", "TRUE"), ("1.0", "0.0", "1.0"),
     ("1", "0", "1"), ("a\nb", "c", "a\nb"), ("=1+1", "-", "'=1+1"), ("-2+cmd|x", "-1", "'-2+cmd|x")],
)  # fmt: skip
def test_labels_come_back_as_spelled(run, rows, up, down, shown):
    categorical = {"categorical": "y"} if "cmd" in up else {}
    results = run(rows.assign(y=rows.y.map({"up": up, "down": down})), data=categorical)
    predicted = pd.read_csv(io.StringIO(predict(results, "x,z\n2,0\n-2,0\n").stdout), dtype=str)
    assert predicted.prediction.tolist() == [shown, down]
    assert f"p({up})" in predicted


def test_kept_columns_stay_as_written(run, rows):
    results = run(rows, epochs=1)
    content = "id,x,z,score,note\n007,1.50,0,9007199254740993,=A1\n,,,,\n8,2,0,2,\n"
    answer = predict(results, content, *(word for name in ("ID", "x", "score", "note") for word in ("--keep", name)))
    kept = [line.split(",")[:4] for line in answer.stdout.splitlines()]
    assert kept == [
        ["id", "x", "input.score", "note"],
        ["007", "1.50", "9007199254740993", "'=A1"],
        [""] * 4,
        ["8", "2", "2", ""],
    ]
    assert results.predict(rows.set_axis(rows.index[::-1]), keep=["y"]).y.tolist() == rows.y.tolist()
    refusal = predict(results, content, "--keep", "idd")
    assert (refusal.exit_code, "Did you mean 'id'" in refusal.stderr) == (2, True)


def test_a_kaggle_test_file_is_predicted(tmp_path):
    folder = shared_data("tables")
    data = {"use": "table", "path": str(folder / "house_train.csv"), "target": "SalePrice", "task": "regression"}
    results = train({"epochs": 10, "data": data, "model": "mlp", "metrics": ["r2"]}, tmp_path)
    with pytest.warns(UserWarning, match="of 1,459 rows"):
        predicted = results.predict(folder / "house_test.csv", keep=["Id"])
    assert predicted.Id.tolist() == list(range(1461, 2920))
    assert predicted.prediction.between(1e4, 1e6).all()
    assert score(results, "r2") > 0.8


def test_a_stored_node_reads_its_data_as_the_first_release_did(rows, tmp_path):
    rows.assign(X=range(200)).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "images" / "a").mkdir(parents=True)
    Image.new("LA", (1, 1)).save(tmp_path / "images" / "a" / "0.png")
    data = Builder(tmp_path).build({"use": "data/table", "path": "t.csv", "target": "y"})
    assert [column.name for column in data.columns] == ["x", "z", "X"]
    assert Builder(tmp_path).build({"use": "data/images", "path": "images"}).rows.samples([0]).item() == 0


def test_init_writes_a_config_that_runs_on_an_untidy_file(rows, tmp_path):
    frame = rows.head(45).assign(
        **{"no": range(45), "größe: #1": [*rows.z[1:45], "unknown"], "price": [f"${i}" for i in range(45)]},
        kids=["0", "1", "3+"] * 15,
        day=["01/02/2024", "03/04/2024", "05/06/2024"] * 15,
        y=[None, *range(100, 4500, 100)],
    )
    frame.to_csv(tmp_path / "my data.csv", index=False, encoding="cp1252")
    assert invoke("init", tmp_path / "new", "--data", tmp_path / "my data.csv", "--target", "Y").exit_code == 0
    text = (tmp_path / "new" / "config.yaml").read_text()
    assert yaml.safe_load(text)["data"] == {
        "use": "table",
        "path": "../my data.csv",
        "encoding": "cp1252",
        "target": "y",
        "unlabelled": "drop",
        "task": "regression",
        "missing": {"größe: #1": ["unknown"]},
        "drop": ["price", "day"],
        "categorical": ["kids"],
    }
    assert "no (counts the rows)" in text
    lines = text.splitlines()
    assert all(lines[index - 1].lstrip()[0] == "#" for index in range(4, len(lines)) if lines[index].lstrip()[0] != "#")
    results = train(tmp_path / "new" / "config.yaml", tmp_path / "run")
    assert len(mlgym.load(results.folder).predict(frame)) == 45


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "t.csv"], "go together"),
        (["--data", "none.csv", "--target", "y"], "no file"),
        (["--data", "t.csv", "--target", "y"], "name the target column_1"),
    ],
)
def test_init_refuses_and_writes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("1,2\n3,4\n")
    answer = invoke("init", "new", *arguments)
    assert (answer.exit_code, message in answer.stderr, (tmp_path / "new").exists()) == (2, True, False)


@pytest.mark.parametrize(("name", "target"), [("Auto.csv", "mpg"), ("diabetes.arff", "class")])
def test_inits_config_keeps_up_with_a_linear_model_on_the_same_folds(tmp_path, name, target):
    path = shared_data("tables") / name
    assert invoke("init", tmp_path, "--data", path, "--target", target).exit_code == 0
    results = train(tmp_path / "config.yaml", tmp_path / "run")
    data = table(path, target)
    linear = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression() if data.classes else Ridge())
    outer = [fold for fold in nested_cv(data, 5, 3) if fold.role == "outer"]
    folds = [(np.r_[fold.train, fold.val], fold.scored["test"]) for fold in outer]
    reference = cross_val_score(linear, data.rows.x, data.targets, cv=folds).mean()
    assert score(results, "accuracy" if data.classes else "r2") > reference - 0.03
