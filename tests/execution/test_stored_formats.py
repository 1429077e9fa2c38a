"""Run folders that a release has stored open whole, predict and go on."""

import shutil

import pandas as pd
import pytest

import mlgym
from support.outside import ROOT
from support.runs import events


def test_a_run_folder_of_format_1_opens_whole_and_goes_on(tmp_path):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "format-1")
    results = mlgym.load(tmp_path / "format-1" / "run", trust_code=True)
    assert results.jobs()["status"].tolist() == ["done"] * 5
    stored = results.predictions(split="val")
    rows = pd.read_csv(tmp_path / "format-1" / "rows.csv").iloc[stored["row"]]
    assert results.predict(rows)["score"].tolist() == pytest.approx(stored["score"].tolist(), abs=1e-5)
    extended = mlgym.resume(tmp_path / "format-1" / "run", epochs=4, quiet=True)
    starts = [event for event in extended.state.stacks.values() if event["until"] == 4]
    assert starts[0]["jobs"] == next(iter(results.state.stacks.values()))["jobs"]
    assert extended.epochs().query("epoch <= 3").head(12).reset_index(drop=True).equals(results.epochs().head(12))


def test_a_regression_of_format_1_with_frozen_weights_goes_on_as_its_release_would(tmp_path):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1-regression", tmp_path / "format-1-regression")
    extended = mlgym.resume(tmp_path / "format-1-regression" / "run", epochs=4, workers=0, quiet=True)
    by_the_release = [124.9724493, 115.9390717, 107.3733048, 99.24854803]
    assert extended.epochs()["val/loss"][:4].tolist() == pytest.approx(by_the_release, rel=1e-5)


def test_a_run_folder_of_format_2_opens_whole_and_goes_on(tmp_path):
    project = shutil.copytree(ROOT / "tests" / "fixtures" / "format-2", tmp_path / "format-2")
    results, rows = mlgym.load(project / "run", trust_code=True), pd.read_csv(project / "rows.csv")
    algorithms = {job.id: results.state.configs[job.config].algorithm for job in results.state.jobs.values()}
    assert list(algorithms.values()) == ["annealed", "annealed", "logistic_regression", "ensemble"]
    for job in results.state.jobs:
        stored = results.predictions(job, split="val")
        predicted = results.predict(rows.iloc[stored["row"]], job=job)
        assert predicted["score"].tolist() == pytest.approx(stored["score"].tolist(), abs=1e-5)
    extended = mlgym.resume(project / "run", epochs=4, workers=0, quiet=True)
    assert {start["epoch"] for start in events(project / "run", "start")} == {0, 3}
    assert list(extended.model(next(iter(algorithms))).model.gains) == [3.0, 4.0]
