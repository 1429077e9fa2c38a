"""Scores mean what they say."""

import math

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, log_loss, roc_auc_score

import mlgym
from mlgym.backends.torch.settings import gpu_settings
from support.runs import blobs, small, sweep, train


def scripted(values):
    """Registers a metric that gives these values in turn."""
    remaining = iter([0.0, *values])  # the first is for the trial step

    @mlgym.register("metric", "scripted", higher_is_better=True)
    def metric(predictions, targets):
        return next(remaining, 0.0)

    return {"metrics": ["scripted"], "select": "val/scripted", "epochs": len(values)}


def test_f15_a_nan_epoch_is_never_the_best(tmp_path):
    results = train(small(tmp_path, **scripted([math.nan, 0.2, math.inf, 0.7, math.nan])), tmp_path / "run")
    assert results.jobs().loc[0, ["epoch", "val/scripted"]].tolist() == [4, 0.7]


@pytest.mark.parametrize("select", ["val/loss", "val/accuracy"])
def test_f15_a_nan_job_never_wins(tmp_path, select):
    config = small(tmp_path, select=select, optimizer={"use": "sgd", "lr": sweep(1e30, 1e-9)})
    results = train(config, tmp_path / "run")
    assert math.isnan(results.jobs().loc[0, select])
    assert results.state.params(results.state.jobs[results.best_job]) == {"optimizer.lr": 1e-9}


def test_f15_there_is_no_winner_when_all_are_nan(tmp_path):
    results = train(small(tmp_path, optimizer={"use": "sgd", "lr": sweep(1e30, 1e31)}), tmp_path / "run")
    assert "no winner" in repr(results).lower()
    with pytest.raises(mlgym.InputError, match="no winner"):
        results.model()


def test_f16_score_ranking_and_weights_come_from_one_epoch(tmp_path):
    config = small(tmp_path, epochs=25, model={"use": "mlp", "hidden": [64]}, checkpointing="every_epoch")
    config["optimizer"] = {"use": "adam", "lr": sweep(0.03, 0.01)}
    results, arrays = train(config, tmp_path / "run"), np.load(config["data"]["path"])
    for name, job in results.state.jobs.items():
        curve = job.history.curve("val/loss")
        assert job.result.epoch == curve.argmin() + 1 < 15  # it overfits
        assert job.result.metrics["val/loss"] == curve.min()
        for split in ("val", "test"):
            rows = results.predictions(name, split)["row"]
            x = torch.from_numpy(arrays["x"][rows]).float()
            loss = log_loss(arrays["y"][rows], results.model(name)(x).double().softmax(1).detach())
            assert loss == pytest.approx(job.result.metrics[f"{split}/loss"], rel=1e-5)
        assert torch.equal(results.model(name, job.result.epoch)(x), results.model(name)(x))
        assert not torch.equal(results.model(name, 25)(x), results.model(name)(x))
    assert results.best_job == results.jobs().set_index("job")["val/loss"].idxmin()


@pytest.mark.parametrize("batch_size", [1, 100, 101])
def test_f17_scores_are_over_the_whole_split(tmp_path, batch_size):
    @mlgym.register("validator", "hundred_and_one")
    def hundred_and_one(data):
        return [mlgym.Fold(np.arange(20), np.arange(20, 121))]

    data = blobs(tmp_path) | {"positive": 1}
    config = small(tmp_path, data=data, epochs=1, batch_size=batch_size, validation="hundred_and_one", seed=sweep(0, 1))
    results = train(config | {"metrics": ["f1", "auroc"], "optimizer": {"use": "sgd", "lr": 0}}, tmp_path / "run")
    x, y = (np.load(data["path"])[name][20:121] for name in "xy")
    for name, job in results.state.jobs.items():
        p = results.model(name)(torch.from_numpy(x).float()).softmax(1)[:, 1].detach().numpy()
        expected = {"val/loss": log_loss(y, p), "val/f1": f1_score(y, p > 0.5), "val/auroc": roc_auc_score(y, p)}
        assert {key: job.result.metrics[key] for key in expected} == pytest.approx(expected, rel=1e-5)


def prices(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3))
    np.savez(tmp_path / "prices.npz", x=x, y=500_000.5 + x @ [80_000, 30_000, -10_000])
    return small(tmp_path, data={"use": "arrays", "path": str(tmp_path / "prices.npz")}, metrics=["r2"], epochs=15)


def test_large_targets_are_learned(tmp_path):
    assert train(prices(tmp_path) | {"seed": sweep(0, 1)}, tmp_path / "run").jobs()["test/r2"].min() > 0.95


def test_a_loss_that_would_pair_every_row_with_every_other_is_refused(tmp_path):
    mlgym.register("loss", "crossed")(lambda predictions, batch: ((predictions["logits"] - batch.y) ** 2).mean(1))
    with pytest.raises(mlgym.InputError, match="every row with every other"):
        train(prices(tmp_path) | {"loss": "crossed"}, tmp_path / "run")


def test_a_last_batch_of_one_row_does_not_break_batch_norm(tmp_path):
    train(small(tmp_path, batch_size=89, model={"use": "mlp", "batch_norm": True}), tmp_path / "run")


def test_a_run_leaves_the_callers_random_state_alone(tmp_path):
    config = small(tmp_path, seed=sweep(0, 1))
    torch.manual_seed(5)
    np.random.seed(5)
    train(config, tmp_path / "run").model()
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(5))
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_a_validator_that_leaks_is_stopped(tmp_path):
    @mlgym.register("validator", "leaky")
    def leaky(data):
        return [mlgym.Fold(np.arange(100), np.arange(100, 120), {"test": np.arange(95, 150)})]

    results = mlgym.run(small(tmp_path, validation="leaky"), tmp_path / "run", workers=0, quiet=True)
    assert "5 rows are in both 'train' and 'test'" in next(iter(results.failed.values()))
    assert "failed" in repr(results)


def test_a_threshold_on_what_a_model_gives_only_in_evaluation(tmp_path):
    step = {"use": "threshold", "threshold": 0.05}
    config = small(tmp_path, model={"use": "dae", "hidden": [4]}, post_processors=[step])
    results = train(config, tmp_path / "run")
    found = results.predict(np.load(config["data"]["path"])["x"])
    (experiment,) = results.state.experiments.values()
    positive = experiment.data["positive"]
    assert found["prediction"].nunique() == 2
    assert ((found["prediction"] == positive) == (found[f"p({positive})"] > 0.05)).all()
    with pytest.raises(mlgym.InputError, match="Did you mean 'probabilities'"):
        train(config | {"post_processors": [step | {"source": "probability"}]}, tmp_path / "misspelt")


def test_the_settings_for_a_gpu_end_with_the_task():
    def settings():
        return torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.allow_tf32

    with gpu_settings():
        assert settings() == (True, False)
    assert settings() == (False, True)


def test_a_collator_may_not_drop_rows_that_are_scored(tmp_path):
    @mlgym.register("collator", "drops")
    def drops(rows):
        return torch.tensor(np.array([x for x, _ in rows[1:]])), [y for _, y in rows[1:]]

    results = mlgym.run(small(tmp_path, collator="drops"), tmp_path / "run", workers=0, quiet=True)
    assert "predictions for 29 of 30 rows" in "".join(results.failed.values())
