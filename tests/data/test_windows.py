"""From a table in time order to sequences, their splits and their forecasts."""

import runpy
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlgym
from mlgym import InputError
from mlgym.data import windows as module
from mlgym.data.prepare import as_data
from mlgym.data.table import table
from mlgym.data.validators import cv, holdout, nested_cv
from mlgym.data.windows import windows
from support.runs import assert_same_run, crash, invoke, stack_sizes, sweep, train


@pytest.fixture
def frame():
    """Two shuffled series. The whole part of `x` names its row, so a sample shows which rows it was made of."""
    rng, rows = np.random.default_rng(0), np.arange(150)
    shop, day = np.where(rows < 90, "a", "b"), np.where(rows < 90, rows, rows - 70)
    frame = pd.DataFrame({"shop": shop, "day": day, "x": rows + 0.5, "sky": rng.choice(["sun", "rain"], 150)})
    return frame.assign(y=rows + 0.25).sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.fixture
def node(tmp_path):
    def node(frame, **changes):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return {"path": tmp_path / "t.csv", "target": "y", "group": "shop", "time": "day"} | changes

    return node


def test_windows_keep_to_their_group_and_end_before_their_targets(frame, node):
    data = as_data(windows(table(**node(frame)), 4, [1, 3]))
    ends = np.r_[3:87, 93:147]
    assert [column.name for column in data.columns] == ["x", "sky", "y"]
    assert np.array_equal(data.rows.x[..., 0], ends[:, None] + [-3, -2, -1, 0] + 0.5)
    assert np.array_equal(data.rows.x[..., 2], data.rows.x[..., 0] - 0.25)
    assert np.array_equal(data.targets, ends[:, None] + [1.25, 3.25])


def test_a_window_never_holds_its_own_target_and_strides_keep_the_newest(frame, node):
    data = as_data(windows(table(**node(frame)), 4, horizon=0, stride=50))
    assert [column.name for column in data.columns] == ["x", "sky"]
    assert data.targets.tolist() == [39.25, 89.25, 99.25, 149.25]


@pytest.mark.parametrize("validator", [holdout, cv, lambda data: nested_cv(data, 2, 2)])
def test_no_row_of_the_table_is_in_two_splits(frame, node, validator):
    data = as_data(windows(table(**node(frame)), 4, 2))
    for fold in validator(data):
        used = [set(np.r_[data.rows.x[rows, :, 0].ravel(), data.targets[rows]] // 1) for rows in fold.splits.values()]
        assert all(first and second and not first & second for first, second in combinations(used, 2))
        assert fold.role != "refit" or {89.25, 149.25} & set(data.targets[fold.train])


def test_a_missing_day_shifts_no_window_and_a_long_gap_ends_the_series(frame, node, tmp_path):
    days = frame[(frame.shop == "a") & ~frame.day.isin([10, *range(40, 50)])]
    settings = node(days.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days.day, "D")))
    data = as_data(windows(table(**settings), 4))
    ends = np.r_[3:9, 11:39, 53:89]
    expected = ends[:, None] + [-3, -2, -1, 0]
    assert np.array_equal(data.rows.x[..., 0], np.where(expected == 10, 9, expected) + 0.5)
    assert np.array_equal(data.targets, ends + 1.25)
    assert len(windows(table(**settings), 4, steps="rows").rows) == len(days) - 4

    node = {"use": "windows", "source": {"use": "table", **settings}, "length": 4}
    results = train({"epochs": 1, "data": node, "model": "mlp"}, tmp_path / "run")
    assert "The times have 2 gaps" in str(results)
    predicted = results.predict(settings["path"], keep=["x"]).astype({"x": float}).set_index("x").prediction
    assert sorted(predicted.index) == sorted(np.r_[ends, 9, 39, 89] + 0.5)
    np.testing.assert_allclose(predicted[ends + 0.5], results.predict(data.rows.x).prediction, rtol=1e-6)


@pytest.mark.parametrize(
    "times",
    [
        pd.bdate_range("2024-01-01", periods=90),
        pd.date_range("2020-01-01", periods=90, freq="MS"),
        pd.date_range("2020-01-01", periods=90, freq="MS").strftime("%Y%m"),
        np.random.default_rng(0).exponential(size=90).cumsum(),
    ],
)
def test_business_days_months_and_events_have_no_gaps(frame, node, times):
    assert len(windows(table(**node(frame[frame.shop == "a"].assign(day=times))), 4).rows) == 86


def test_no_window_reaches_into_a_test_file(frame, node, tmp_path):
    series = frame[frame.shop == "a"].drop(columns="shop")
    series[series.day >= 70].to_csv(tmp_path / "test.csv", index=False)
    data = windows(table(**node(series[series.day < 70], group=None, test=tmp_path / "test.csv")), 5)
    assert {name: data.targets[rows].tolist() for name, rows in data.splits.items()} == {
        "train": [row + 0.25 for row in range(5, 70)],
        "test": [row + 0.25 for row in range(75, 90)],
    }


def test_the_same_series_may_go_on_in_a_later_test_file(frame, node, tmp_path):
    frame[frame.day >= 70].to_csv(tmp_path / "test.csv", index=False)
    data = windows(table(**node(frame[frame.day < 70], test=tmp_path / "test.csv")), 8)
    assert data.targets[holdout(data)[0].scored["test"]].tolist() == [row + 0.25 for row in np.r_[78:90, 148:150]]
    with pytest.raises(InputError, match="do not test new groups"):
        holdout(data, by="group")
    with pytest.raises(InputError, match="groups, such as 'a', are in both"):
        table(**node(frame[frame.day < 71], test=tmp_path / "test.csv"))


def config_for(source, **changes):
    data = {"use": "windows", "length": 4, "source": source | {"use": "table", "path": str(source["path"])}}
    return {"epochs": 2, "data": data, "model": {"use": "mlp", "hidden": [4]}} | changes


def test_what_cannot_be_put_in_order_or_would_leak_is_refused(frame, node, tmp_path):
    with pytest.raises(InputError, match=r"same time.*`group`"):
        windows(table(**node(frame, group=None)), 4)
    with pytest.raises(InputError, match="need 91 rows"):
        windows(table(**node(frame)), 90)
    with pytest.raises(mlgym.MLgymError, match="overlap windows of 'train'"):
        train(config_for(node(frame), validation={"use": "holdout", "by": "random"}), tmp_path / "run")


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_predictions_on_a_table_are_those_that_were_scored(frame, node, tmp_path, task):
    frame.loc[7, "x"] = np.nan
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.day, "D")
    if task == "classification":
        frame["y"] = np.where(frame.y // 1 % 3, "low", "high")
    results = train(config_for(node(frame)), tmp_path / "run")
    column, stored = "prediction" if task == "regression" else "p(high)", results.predictions(split="test")
    for source in (frame, tmp_path / "t.csv"):
        with pytest.warns(UserWarning, match="In 4 of 144 rows, 'x'"):
            predicted = results.predict(source)
        assert predicted.shop.tolist() == frame.shop[predicted.row].tolist()
        by_day = predicted.sort_values(["shop", "day"])
        with_target = by_day[by_day.duplicated("shop", keep="last")]  # each shop's last one is of the future
        assert with_target[column].iloc[stored.row].tolist() == pytest.approx(stored[column].tolist(), rel=1e-5)
    with pytest.raises(InputError, match="reads 4 rows"):
        results.predict(frame.head(3))


@pytest.mark.parametrize("columns", [["day", "y"], ["y"]])
def test_a_series_alone_is_forecast_from_its_past(frame, node, tmp_path, columns):
    series = frame[frame.shop == "a"].sort_values("day")[columns]
    source = node(series, group=None, time="day" if "day" in columns else None)
    results = train(config_for(source), tmp_path / "run")
    last = results.predictions(split="test").prediction.iloc[-1]
    assert results.predict(tmp_path / "t.csv").prediction.iloc[-2] == pytest.approx(last)
    with pytest.raises(mlgym.MLgymError, match=r"no column left to learn from.*`windows`"):
        train(config_for(source) | {"data": config_for(source)["data"]["source"]}, tmp_path / "flat")


def test_large_windows_are_not_copied_and_train_the_same(frame, node, tmp_path, monkeypatch):
    config = config_for(node(frame), seed=sweep(0, 1))
    copied = train(config, tmp_path / "copied")
    monkeypatch.setattr(module, "MOST_COPIED_BYTES", 0)
    assert as_data(windows(table(**node(frame)), 4)).rows.x.shape == (150, 3)
    assert_same_run(copied, train(config, tmp_path / "lazy"), 1e-5)


def test_the_forecasting_example_learns_stacks_and_resumes_exactly(tmp_path, monkeypatch):
    example = shutil.copytree(Path(__file__).parents[2] / "examples" / "forecasting", tmp_path / "example")
    runpy.run_path(str(example / "make_sales.py"))
    results = train(example / "config.yaml", tmp_path / "run")
    assert results.summary().iloc[0]["selection/val/r2"] > 0.8
    assert max(stack_sizes(results)) >= 4
    assert all(job.result.fast_paths["stack"] == "yes" for job in results.state.jobs.values() if job.role == "trial")
    forecasts = invoke("predict", results.folder, "--input", example / "sales.csv").stdout.splitlines()
    assert (forecasts[0], len(forecasts)) == ("row,shop,day,prediction", 1 + 3 * (240 - 13))

    short = {"overrides": {"epochs": 3, "validation": "holdout", "checkpoint_seconds": 0}}
    crash(example / "config.yaml", tmp_path / "cut", lambda event: event.get("epoch") == 3, monkeypatch, **short)
    assert_same_run(
        mlgym.resume(tmp_path / "cut", quiet=True), train(example / "config.yaml", tmp_path / "whole", **short)
    )
