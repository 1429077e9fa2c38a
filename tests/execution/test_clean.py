import shutil

import numpy as np
import pytest
import torch

import mlgym
from datastack.storage.file import FileStorage
from mlgym.runs.cleaning import clean, plan_cleaning
from mlgym.runs.log import EventLog
from support.runs import Crash, assert_same_run, crash, events, invoke, small, sweep, train, weights

ROWS = np.eye(6)


def config_in(folder, rates=(1e-4, 1e-3, 3e-2), **changes):
    optimizer = {"use": "adam", "lr": sweep(*rates)}
    return small(folder, **{"epochs": 2, "precision": "float64", "optimizer": optimizer} | changes)


def files(folder):
    return {str(path.relative_to(folder)): path.stat().st_size for path in folder.glob("*/*") if path.is_file()}


def shown(results):
    return results.jobs().to_csv(), results.summary().to_csv(), results.predict(ROWS).to_csv()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """One stack holds a superseded job, two losers and the winner. Another job is superseded as a whole."""
    folder = tmp_path_factory.mktemp("cleaned")
    train(config_in(folder, (0.5,)), folder / "run")
    train(config_in(folder, (1e-5, 1e-4, 1e-3, 3e-2)), folder / "run")
    return train(config_in(folder), folder / "run")


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original.folder, tmp_path / "run")


def test_it_shows_and_asks_first(run, monkeypatch):
    (run / "weights/mine.pt").write_text("the user's")
    before = files(run)
    for arguments in ([], ["--dry-run", "--yes"]):
        text = invoke("clean", run, *arguments).stdout
        assert "superseded jobs" in text and "checkpoints" in text and "losers" not in text
        assert files(run) == before
    promised = sum(plan_cleaning(run).freed.values())
    monkeypatch.setattr("builtins.input", lambda _: "y")
    assert "Freed" in invoke("clean", run.parent).stdout
    assert sum(before.values()) - sum(files(run).values()) == promised
    assert sorted(name.partition("/")[0] for name in files(run)) == ["predictions", "weights", "weights"]
    assert "nothing to free" in invoke("clean", run).stdout


def test_results_and_winners_stay_and_nothing_trains_again(original, run, tmp_path):
    assert invoke("clean", run, "--losers", "--yes").exit_code == 0
    cleaned, trained = mlgym.load(run), len(events(run, "start"))
    assert shown(cleaned) == shown(original)
    torch.testing.assert_close(weights(cleaned, cleaned.best_job), weights(original, original.best_job), rtol=0, atol=0)
    loser = next(job for job in cleaned.state.jobs if job != cleaned.best_job)
    assert cleaned.predictions(loser).equals(original.predictions(loser))
    with pytest.raises(mlgym.InputError, match="`mlgym clean` has deleted the weights"):
        cleaned.predict(ROWS, loser)
    train(config_in(original.folder.parent, metrics=["f1"]), run)
    assert len(events(run, "start")) == trained
    # Once a loser wins, it needs its weights again.
    narrowed = train(config_in(original.folder.parent, (1e-4, 1e-3)), run)
    np.testing.assert_allclose(narrowed.predict(ROWS).score, original.predict(ROWS, narrowed.best_job).score)
    assert len(events(run, "start")) == trained + 1


def test_more_epochs_and_an_earlier_config_train_from_the_start(original, run, tmp_path):
    clean(plan_cleaning(run))
    config = config_in(original.folder.parent, (1e-5, 3e-2), epochs=3)
    assert_same_run(train(config, run), train(config, tmp_path / "fresh"), 1e-9)


def test_an_ensemble_keeps_its_members(tmp_path):
    config = config_in(tmp_path, ensemble="folds", validation={"use": "cv", "folds": 2}, storage=str(tmp_path / "far"))
    before = shown(train(config, tmp_path / "run"))
    cleaning = plan_cleaning(tmp_path / "run", losers=True)
    clean(cleaning)
    assert cleaning.job_counts["losers' weights"] == 4 and shown(mlgym.load(tmp_path / "run")) == before
    assert len(train(config | {"ensemble": "greedy"}, tmp_path / "run").predict(ROWS)) == 6


def test_a_kill_at_any_step_loses_nothing(original, run, tmp_path, monkeypatch):
    whole = shutil.copytree(run, tmp_path / "whole")
    clean(plan_cleaning(whole, losers=True))
    expected, step = shown(original), 0
    while True:
        copy, steps = shutil.copytree(run, tmp_path / f"killed-{step}"), iter(range(100))

        def or_killed(function, steps=steps, last=step):
            def call(*arguments):
                if next(steps) == last:
                    raise Crash
                return function(*arguments)

            return call

        try:
            with monkeypatch.context() as patch:
                for owner, name in ((FileStorage, "put"), (EventLog, "append"), (FileStorage, "delete")):
                    patch.setattr(owner, name, or_killed(getattr(owner, name)))
                clean(plan_cleaning(copy, losers=True))
            break
        except Crash:
            assert shown(mlgym.load(copy)) == expected
            clean(plan_cleaning(copy, losers=True))
            assert files(copy) == files(whole)
        step += 1
    assert step > 5


def test_a_live_run_is_left_alone(run):
    planned, before = plan_cleaning(run), files(run)
    with EventLog(run) as log:
        refused = invoke("clean", run, "--yes")
        log.append({"type": "note", "text": "It goes on."})
    assert refused.exit_code == 2 and "still running" in refused.stderr
    with pytest.raises(mlgym.InputError, match="changed in the meantime"):
        clean(planned)
    assert files(run) == before


def test_an_interrupted_search_keeps_what_it_goes_on_from(tmp_path, monkeypatch):
    config = config_in(tmp_path, epochs=3, search={"use": "halving"})
    crash(config, tmp_path / "run", lambda event: event["type"] == "drop", monkeypatch)
    assert not plan_cleaning(tmp_path / "run").event["checkpoints"]
    assert "no losers yet" in invoke("clean", tmp_path / "run", "--losers").stderr
