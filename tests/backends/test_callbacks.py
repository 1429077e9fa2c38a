"""Callbacks and named loss terms give what a plain loop gives: stacked, alone and across a warm start."""

import numpy as np
import pytest

import mlgym
from mlgym.core.problems import ConfigError
from support import methods
from support.methods import CALLBACKS, config, plain_loop
from support.runs import assert_same_run, crash, events, sweep, train


@pytest.fixture(autouse=True)
def components(monkeypatch):
    monkeypatch.setattr("sys.gettrace", lambda: None)  # a coverage tool would turn replays off
    methods.register()


def assert_plain(results, first_selectable=1):
    for job in results.state.jobs.values():
        nodes = [dict(node) for node in results.state.configs[job.config].job_config["callbacks"]]
        callbacks = [CALLBACKS[node.pop("use").partition("/")[2]](**node) for node in nodes]
        history, best, test_loss = plain_loop(job.seed, callbacks, first_selectable)
        assert set(job.history.metrics) == set(history[0])
        for name in history[0]:
            np.testing.assert_allclose(job.history.curve(name), [epoch[name] for epoch in history], rtol=1e-6)
        assert (job.result.epoch, job.result.metrics["test/loss"]) == (best, pytest.approx(test_loss))


@pytest.mark.parametrize(
    "callbacks",
    [
        [{"use": "Anneal", "length": sweep(2, 4)}],
        [{"use": "Unfreeze", "at": sweep(2, 3)}, "Average"],
        [{"use": "FixedStatistics", "at": sweep(2, 3)}],
        [{"use": "Slow", "at": sweep(2, 4)}],
    ],
    ids=lambda callbacks: callbacks[0]["use"],
)
def test_jobs_with_callbacks_stack_equal_the_plain_loop_and_resume_exactly(tmp_path, monkeypatch, callbacks):
    swept = config(callbacks=callbacks, seed=sweep(0, 1))
    stacked = train(swept, tmp_path / "stacked")
    assert_plain(stacked)
    assert [len(event["jobs"]) for event in events(tmp_path / "stacked", "done")] == [4]
    assert not any(job.result.fast_paths["stack"].startswith("no") for job in stacked.state.jobs.values())

    chances = iter(range(10**6))
    monkeypatch.setattr("mlgym.backends.torch.checkpoints.Checkpoints.due", lambda _: next(chances) % 7 == 6)
    crash(swept, tmp_path / "resumed", lambda event: event["type"] == "epoch" and event["epoch"] == 3, monkeypatch)
    assert events(tmp_path / "resumed", "checkpoint")[-1]["batch"]
    assert_same_run(stacked, mlgym.resume(tmp_path / "resumed", quiet=True))


def test_jobs_that_were_apart_and_are_alike_again_resume_exactly(tmp_path):
    swept = config(callbacks=[{"use": "Unfreeze", "at": sweep(2, 3)}], precision="float32")
    train(swept | {"epochs": 3}, tmp_path / "extended")
    assert_same_run(train(swept, tmp_path / "whole"), train(swept, tmp_path / "extended"))


def test_a_lone_job_with_replayed_steps_has_the_terms_of_the_plain_loop(tmp_path):
    results = train(config(callbacks=["Slow", "Average"]), tmp_path)
    assert_plain(results)
    assert results.state.jobs[results.best_job].result.fast_paths["replay"] == "yes"


@pytest.mark.parametrize(("selection", "first"), [({"select": "last"}, 5), ({"select_from": 3}, 3)])
def test_early_epochs_can_be_kept_from_being_selected(tmp_path, selection, first):
    class Worsen:
        def on_epoch_start(self, job):
            job.loss.gain = 4.0**job.epoch

    mlgym.register("callback", "Worsen")(Worsen)
    stopping = {"early_stopping": {"use": "patience", "epochs": 1}} if first == 3 else {}
    results = train(config(callbacks=["Worsen"], seed=sweep(0, 1), **selection, **stopping), tmp_path)
    for job in results.state.jobs.values():
        assert job.history.curve("val/loss").argmin() == 0
        assert (job.result.epoch, job.result.trained) == (first, min(5, first + 1))
        assert job.result.metrics["test/loss"] == pytest.approx(plain_loop(job.seed, [Worsen()], first)[2])


def test_a_term_selects_among_configs_whose_losses_differ(tmp_path):
    loss = {"use": "sum", "terms": [{"use": "terms", "beta": sweep(5.0, 0.0)}, {"use": "cross_entropy"}]}
    results = train(config(loss=loss, select="val/error", epochs=2), tmp_path)
    jobs = results.jobs()
    assert results.best_job == jobs["job"][jobs["val/error"].idxmin()]
    for job in results.state.jobs.values():
        assert job.result.epoch == job.history.curve("val/error").argmin() + 1
    with pytest.raises(ConfigError, match="Did you mean 'val/error'"):
        train(config(select="val/eror"), tmp_path / "misspelt")


def test_a_callback_sets_the_settings_of_a_function(tmp_path):
    @mlgym.register("loss", "scaled")
    def scaled(predictions, batch, factor: float = 1.0):
        return {"loss": factor * predictions["logits"].square().sum(1), "factor": factor}

    @mlgym.register("callback", "set")
    class Set:
        def __init__(self, name: str):
            self.name = name

        def on_epoch_start(self, job):
            setattr(job.loss, self.name, job.epoch / 2)

    results = train(config(loss="scaled", callbacks=[{"use": "set", "name": "factor"}], epochs=2), tmp_path / "a")
    assert results.epochs()["train/factor"].tolist() == [0.5, 1.0]
    misspelt = config(loss="scaled", callbacks=[{"use": "set", "name": "facter"}])
    (error,) = mlgym.run(misspelt, tmp_path / "b", workers=0, quiet=True).failed.values()
    assert "no setting 'facter'. Did you mean 'factor'?" in error


def test_callbacks_never_see_test_rows(tmp_path):
    @mlgym.register("callback", "curious")
    class Curious:
        def on_epoch_end(self, job):
            job.log("splits", len({name.partition("/")[0] for name in job.metrics}))
            job.log("rows", sum(len(batch.y) for batch in job.batches("val")))
            with pytest.raises(mlgym.InputError, match="never those of 'test'"):
                job.batches("test")

        def on_train_end(self, job):
            job.log("splits", len({name.partition("/")[0] for name in job.metrics}))

    results = train(config(callbacks=["curious"], track=["test"], epochs=1), tmp_path)
    (epoch,) = results.epochs().to_dict("records")
    assert (epoch["splits"], epoch["rows"], "test/loss" in epoch) == (2, 30, True)
    assert results.jobs()["splits"].tolist() == [2]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"on_epoch_ends": lambda self, job: None}, "Did you mean 'on_epoch_end'"),
        ({"epoch_end": lambda self, job: None}, "Did you mean 'on_epoch_end'"),
        ({"on_batch_end": lambda self, job: None}, "give the model or the loss an `after_step`"),
        ({"on_epoch_end": lambda self, trainer, module: None}, "called with the job alone"),
        ({}, "has no hook"),
    ],
)
def test_a_hook_that_would_never_run_is_refused(tmp_path, methods, message):
    mlgym.register("callback", "wrong")(type("Wrong", (), methods | {"__module__": __name__}))
    with pytest.raises(ConfigError, match=message):
        train(config(callbacks=["wrong"], model={"use": "mlp", "hidden": [4]}, loss=None), tmp_path)
