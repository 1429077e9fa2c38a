"""Ensembles, against Caruana's algorithm written out over the stored predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import mlgym
from support.runs import blobs, crash, events, small, sweep, train

MODELS = sweep(
    {"use": "mlp", "hidden": [8]},
    {"use": "logistic_regression", "C": sweep(0.01, 1.0)},
    {"use": "random_forest", "n_estimators": 5, "max_depth": 3},
)
NESTED = {"use": "nested_cv", "outer_folds": 3, "inner_folds": 2}
PROBABILITIES = ["p(0)", "p(1)", "p(2)"]


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    config = small(folder, data=blobs(folder, classes=3), model=MODELS, validation=NESTED, seed=sweep(0, 1))
    config |= {"ensemble": {"use": "greedy", "size": 8}}
    with np.load(config["data"]["path"]) as stored:
        return train(config, folder / "run"), config, stored["x"]


def ensemble_job(results, role, outer=None):
    return next(job for job in results.state.jobs.values() if job.members and (job.role, job.outer) == (role, outer))


def test_the_weights_are_caruanas(nested):
    results, jobs = nested[0], nested[0].jobs()
    for outer in range(3):
        trials = jobs[(jobs.role == "trial") & (jobs.outer == outer) & (jobs.model != "ensemble")]
        trials = trials[[not results.state.jobs[job].members for job in trials.job]]
        stored = pd.concat(
            [results.predictions(t.job).assign(config=t.config, fold=t.fold) for t in trials.itertuples()]
        )
        means = stored.groupby(["config", "fold", "row"])[["target", *PROBABILITIES]].mean().astype(float)

        def loss(picks, means=means):
            folds = (sum(means.loc[config] for config in picks) / len(picks)).groupby("fold")
            return np.mean(
                [-np.log(f[PROBABILITIES].values[range(len(f)), f.target.round().astype(int)]).mean() for _, f in folds]
            )

        picks = []
        for _ in range(8):
            picks.append(min(trials.config.unique(), key=lambda config: loss([*picks, config])))
        best = min((picks[:size] for size in range(1, 9)), key=lambda some: round(loss(some), 10))
        members = results.members(ensemble_job(results, "outer", outer).id)
        assert members.groupby("config").weight.sum().to_dict() == pytest.approx(
            pd.Series(best).value_counts(normalize=True).to_dict()
        )
        assert set(members.outer) == {outer}
    assert members.config.nunique() > 1


def test_an_outer_folds_score_is_that_of_its_members_mean(nested):
    results, _, x = nested
    job = ensemble_job(results, "outer", 1)
    scored = results.predictions(job.id)
    rows = x[scored.row]
    mean = sum(member["weight"] * results.predict(rows, member["job"])[PROBABILITIES] for member in job.members)
    assert job.result.metrics["test/loss"] == pytest.approx(log_loss(scored.target, mean), rel=1e-5)
    np.testing.assert_allclose(results.predict(rows, job.id)[PROBABILITIES], scored[PROBABILITIES], rtol=1e-5)


def test_it_is_one_more_algorithm_and_the_selected_model(nested):
    results = nested[0]
    assert results.summary().algorithm.tolist() == ["mlp", "logistic_regression", "random_forest", "ensemble"]
    assert set(results.summary().status) == {"done"}
    assert (results.comparison().second == "ensemble").sum() == 3
    assert results.best_job == ensemble_job(results, "refit").id
    assert results.members().weight.sum() == pytest.approx(1)
    assert "The final ensemble averages" in repr(results)
    with pytest.raises(mlgym.InputError, match="is an ensemble"):
        results.model()


def test_running_again_trains_nothing_and_more_seeds_choose_anew(nested):
    results, config, _ = nested
    starts = len(events(results.folder, "start"))
    assert mlgym.resume(results.folder, quiet=True).best_job == train(config, results.folder).best_job
    assert len(events(results.folder, "start")) == starts
    fewer = train(config | {"seed": 0}, results.folder)
    assert set(fewer.members().seed) == {0}
    assert ensemble_job(fewer, "outer", 0).result.metrics != ensemble_job(results, "outer", 0).result.metrics


def test_folds_averages_the_winners_jobs_and_keeps_the_threshold(tmp_path, monkeypatch):
    config = {"data": blobs(tmp_path), "model": {"use": "logistic_regression", "C": sweep(1e-4, 1.0)}}
    config |= {"validation": {"use": "cv", "folds": 3, "refit": False}, "ensemble": "folds"}
    config |= {"post_processors": [{"use": "threshold", "threshold": 0.9}]}
    crash(config, tmp_path / "run", lambda event: event["type"] == "configs", monkeypatch)
    assert mlgym.load(tmp_path / "run").summary().status.tolist() == ["interrupted"]
    with pytest.raises(mlgym.InputError, match="no model is selected yet"):
        mlgym.load(tmp_path / "run").predict(np.zeros((1, 6)))
    results = mlgym.resume(tmp_path / "run", quiet=True)
    members = results.members()
    assert (members["model.C"].tolist(), members.weight.tolist()) == ([1.0] * 3, pytest.approx([1 / 3] * 3))
    assert results.summary().algorithm.tolist() == ["logistic_regression", "ensemble"]
    found = results.predict(np.random.default_rng(0).normal(size=(60, 6)))
    positive = results.summary().positive[0]
    assert (found.prediction == positive).tolist() == (found[f"p({positive})"] > 0.9).tolist()
    assert found[f"p({positive})"].between(0.5, 0.9).any()


@mlgym.register("loss", "test_pinball")
def pinball(predictions, batch):
    error = batch.y - predictions["logits"][:, 0]
    return error.abs() * (0.2 + 0.6 * (error > 0))


@mlgym.register("loss", "test_reads_inputs")
def reads_inputs(predictions, batch):
    return (batch.y - predictions["logits"][:, 0]).square() * batch.x[:, 0].abs()


@pytest.mark.parametrize("loss", ["test_pinball", "test_reads_inputs"])
def test_it_has_the_users_loss_where_that_follows_from_predictions(tmp_path, loss):
    data = blobs(tmp_path) | {"task": "regression"}
    results = train(
        {"data": data, "model": sweep("ridge", "dummy"), "loss": loss, "ensemble": "greedy"}, tmp_path / "r"
    )
    error = (found := results.predictions()).target - found.prediction
    expected = error.abs() * (0.2 + 0.6 * (error > 0)) if loss == "test_pinball" else error**2
    assert results.state.jobs[results.best_job].result.metrics["test/loss"] == pytest.approx(expected.mean())
    assert ("task's default loss" in repr(results)) == (loss == "test_reads_inputs")


def test_the_users_loss_must_follow_from_predictions_in_every_outer_fold(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 2))
    _, (_, later_test) = KFold(2, shuffle=True, random_state=0).split(x)
    x[later_test, 0] = 0  # the rows that the first outer fold trains and validates on
    np.savez(tmp_path / "rows.npz", x=x, y=x[:, 1])
    config = {"data": {"use": "arrays", "path": str(tmp_path / "rows.npz")}, "model": "ridge", "ensemble": "folds"}
    config |= {"loss": "test_sometimes_reads_inputs", "validation": NESTED | {"outer_folds": 2}}
    assert "task's default loss" in repr(train(config, tmp_path / "run"))


@mlgym.register("loss", "test_sometimes_reads_inputs")
def sometimes_reads_inputs(predictions, batch):
    return (batch.y - predictions["logits"][:, 0]).abs() + (0 if batch.x is None else batch.x[:, 0].abs())
