"""Cross-validation and searches, end to end."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from torch import nn

import mlgym
from support.runs import assert_same_run, blobs, invoke, small, stack_sizes, sweep, train, weights, write_config


def outer_jobs(results):
    return {job.outer: job for job in results.state.jobs.values() if job.role == "outer"}


def plain_score(x, y, rows, val, lr, decay, epochs):
    """The best validation loss of a linear model, by a loop of its own."""
    x, y = torch.from_numpy(StandardScaler().fit(x[rows]).transform(x)), torch.from_numpy(y)
    torch.manual_seed(0)
    model = nn.Linear(64, 10).double()
    optimizer, losses = torch.optim.SGD(model.parameters(), lr, weight_decay=decay), []
    for epoch in range(1, epochs + 1):
        for batch in np.array_split(np.random.default_rng([0, 2, epoch]).permutation(rows), range(256, len(rows), 256)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
        losses.append(nn.functional.cross_entropy(model(x[val]), y[val]).item())
    return min(losses)


def test_nested_cv_of_24_configs_agrees_with_a_loop_over_scikit_learns_splitters(tmp_path):
    rates, decays = [0.3, 1, 1.5, 2, 3, 5], [0, 1e-3, 1e-2, 1e-1]
    config = {
        "epochs": 3,
        "batch_size": 256,
        "precision": "float64",
        "data": "digits",
        "preprocess": ["standardize"],
        "model": {"use": "mlp", "hidden": []},
        "optimizer": {"use": "sgd", "lr": sweep(*rates), "weight_decay": sweep(*decays)},
        "metrics": ["accuracy"],
        "validation": {"use": "nested_cv", "outer_folds": 5, "inner_folds": 2},
    }
    outcome = invoke("run", "--config", write_config(tmp_path, config), "--out", tmp_path / "run", "--workers", 0)
    assert outcome.exit_code == 0
    assert "nested cross-validation" in outcome.stdout
    results = mlgym.load(tmp_path / "run")
    assert len(results.state.jobs) == 24 * 10 + 5 + 1
    assert max(stack_sizes(results)) >= 24 * 2

    *_, outer, refit = results.state.jobs.values()
    assert outer.stack == refit.stack
    assert ("test/loss" in outer.result.metrics, "test/loss" in refit.result.metrics) == (True, False)

    x, y = load_digits(return_X_y=True)
    for outer, (rest, test) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(x, y)):
        inner = list(StratifiedKFold(2, shuffle=True, random_state=0).split(rest, y[rest]))
        scores = {
            setting: np.mean([plain_score(x, y, rest[rows], rest[val], *setting, epochs=3) for rows, val in inner])
            for setting in itertools.product(rates, decays)
        }
        job = outer_jobs(results)[outer]
        assert tuple(results.state.params(job).values()) == min(scores, key=scores.get)
        assert results.predictions(job.id)["row"].tolist() == test.tolist()


def test_on_random_labels_nested_cv_is_at_chance_although_selection_flatters(tmp_path):
    estimates, selected = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        np.savez(tmp_path / "noise.npz", x=rng.normal(size=(300, 20)), y=rng.integers(2, size=300))
        config = small(
            tmp_path,
            data={"use": "arrays", "path": str(tmp_path / "noise.npz")},
            batch_size=64,
            epochs=8,
            optimizer={"use": "adam", "lr": {"sweep": "log", "start": 1e-2, "stop": 1, "num": 12}},
            select="val/auroc",
            validation={"use": "nested_cv", "outer_folds": 5, "inner_folds": 3},
        )
        results = train(config, tmp_path / f"run{seed}")
        estimates += [job.result.metrics["test/auroc"] for job in outer_jobs(results).values()]
        selected += (
            results.jobs()
            .query("role == 'trial'")
            .groupby(["outer", "config"])["val/auroc"]
            .mean()
            .groupby("outer")
            .max()
            .tolist()
        )
    # The AUROC of 900 random rows has a standard deviation of 0.02.
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.04)
    assert np.mean(selected) > 0.56


@pytest.mark.parametrize("search", ["grid", {"use": "halving", "factor": 2, "min_epochs": 2}])
def test_f18_an_outer_folds_test_rows_decide_nothing(tmp_path, search):
    config = small(
        tmp_path,
        epochs=8,
        precision="float64",
        search=search,
        optimizer={"use": "adam", "lr": sweep(0.3, 0.1, 0.03, 0.01)},
        scheduler={"use": "reduce_lr_on_plateau", "patience": 1},
        early_stopping={"use": "patience", "epochs": 2},
        validation={"use": "nested_cv", "outer_folds": 3, "inner_folds": 2},
    )
    before = train(config, tmp_path / "before")
    old = outer_jobs(before)[1]
    arrays = dict(np.load(config["data"]["path"]))
    arrays["x"][before.predictions(old.id)["row"]] *= -100
    np.savez(config["data"]["path"], **arrays)
    after = train(config, tmp_path / "after")
    new = outer_jobs(after)[1]
    assert before.state.params(old) == after.state.params(new)
    assert (old.result.epoch, old.result.trained) == (new.result.epoch, new.result.trained)
    torch.testing.assert_close(weights(before, old.id), weights(after, new.id), rtol=1e-9, atol=1e-9)  # and the scaler
    assert old.result.metrics["test/auroc"] != new.result.metrics["test/auroc"]
    assert "train 90, val 10, test 50" in repr(after)


def test_f19_a_fold_is_the_same_alone_and_after_others(tmp_path):
    from mlgym.data.validators import cv

    @mlgym.register("validator", "some")
    def some(data, first: int):
        return cv(data, folds=3, refit=False)[first:]

    config = small(tmp_path, model={"use": "mlp", "dropout": 0.2})
    third, every = (
        train(config | {"validation": {"use": "some", "first": n}}, tmp_path / str(n), stack=False) for n in (2, 0)
    )
    (alone,), (*_, last) = third.state.jobs, every.state.jobs
    torch.testing.assert_close(weights(third, alone), weights(every, last), rtol=0, atol=0)


def test_halving_drops_by_the_mean_over_folds_and_survivors_train_as_if_unbroken(tmp_path):
    config = small(
        tmp_path,
        epochs=9,
        precision="float64",
        model={"use": "mlp", "hidden": [8], "dropout": 0.1},
        optimizer={"use": "adam", "lr": {"sweep": "log", "start": 1e-4, "stop": 1, "num": 9}},
        scheduler="cosine_annealing_lr",
        validation={"use": "cv", "folds": 3, "refit": False},
    )
    full, halved = train(config, tmp_path / "full"), train(config | {"search": "halving"}, tmp_path / "halved")
    curves = full.epochs().merge(full.jobs()[["job", "config"]])
    alive = set(full.state.configs)
    for rung, places in ((1, 3), (3, 1)):
        best = curves[(curves.epoch <= rung) & curves.config.isin(alive)].groupby(["config", "job"])["val/loss"].min()
        alive = set(best.groupby("config").mean().nsmallest(places).index)
    assert {job.config for job in halved.state.jobs.values() if not job.dropped} == alive
    assert [(len(stack["jobs"]), stack["until"]) for stack in halved.state.stacks.values()] == [(27, 1), (9, 3), (3, 9)]
    for name, job in halved.state.jobs.items():
        expected = full.state.jobs[name].history.curve("val/loss")[: job.epochs]
        np.testing.assert_allclose(job.history.curve("val/loss"), expected, rtol=1e-8)
    assert sum(len(job.history) for job in halved.state.jobs.values()) == halved.state.plan["total_epochs"]
    assert_same_run(halved, train(config | {"search": "halving"}, tmp_path / "halved"))


def test_seeds_are_averaged_and_never_change_the_splits(tmp_path):
    results = train(
        small(tmp_path, seed=sweep(0, 1, 2), optimizer={"use": "adam", "lr": sweep(0.1, 0.02)}), tmp_path / "run"
    )
    assert len({tuple(results.predictions(job)["row"]) for job in results.state.jobs}) == 1
    best = results.jobs().groupby("config")["val/loss"].mean().idxmin()
    chosen = results.state.jobs[results.best_job]
    assert (chosen.config, chosen.seed) == (best, 0)


def test_values_swept_under_data_are_separate_experiments(tmp_path):
    paths = [blobs(tmp_path, seed=seed, name=f"{seed}.npz")["path"] for seed in (0, 1)]
    config = small(
        tmp_path, data={"use": "arrays", "path": sweep(*paths)}, optimizer={"use": "sgd", "lr": sweep(1, 0.1)}
    )
    results = train(config, tmp_path / "run")
    assert len(results.summary()) == 2
    with pytest.raises(mlgym.InputError, match="never selected among"):
        results.model()


def test_folds_whose_categories_differ_have_other_widths_and_other_stacks(tmp_path):
    rows = [f"{'rare' if n == 0 else 'ab'[n % 2]},{'' if n % 7 == 3 else n / 10},{'xy'[n % 2]}" for n in range(60)]
    (tmp_path / "t.csv").write_text("\n".join(["kind,size,label", *rows]))
    data = {"use": "table", "path": str(tmp_path / "t.csv"), "target": "label"}
    config = small(
        tmp_path, data=data, seed=sweep(0, 1), epochs=15, validation={"use": "cv", "folds": 3, "refit": False}
    )
    results = train(config, tmp_path / "run")
    assert stack_sizes(results) == [2, 4]
    assert results.jobs()["val/accuracy"].min() > 0.9
    with pytest.warns(UserWarning, match="In 1 of 2 rows, 'kind' is empty or new"):
        predicted = results.predict(
            pd.DataFrame({"size": [1, 2], "kind": ["b", "z"]}, [7, 3]), next(iter(results.state.jobs))
        )
    assert (predicted.index.tolist(), predicted["prediction"][7]) == ([7, 3], "y")
