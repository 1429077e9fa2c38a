"""Penalties, hooks and fitted objects take effect, and a stored model is the one that was scored.

`test_more_idioms.py` has the changes that a model undergoes in training, from `support/research/late_changes.py`.
"""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.isotonic import IsotonicRegression
from torch import nn

import mlgym
from mlgym.core.problems import ConfigError
from support.research.base import Net, config_of, cross_entropy, splits
from support.runs import assert_same_run, events, invoke, small, sweep, train, write_config


class L1Net(nn.Module):
    def __init__(self, data: mlgym.DataSpec, l1: mlgym.PerMember = 0.0):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(data.n_features, 32), nn.ReLU(), nn.Linear(32, data.n_classes))
        self.l1 = l1

    def forward(self, x):
        penalty = sum(weight.abs().sum() for weight in self.parameters() if weight.requires_grad)
        return {"logits": self.net(x), "penalty": self.l1 * penalty}


def digits(**changes):
    mlgym.register("model", "l1_net")(L1Net)
    mlgym.register("loss", "penalized")(cross_entropy)
    config = {"data": "digits", "preprocess": ["standardize"], "loss": "penalized", "metrics": ["accuracy"]}
    return config | {"optimizer": {"use": "adam", "lr": 0.01}} | changes


def with_part(kind, part):
    config = config_of("StraightThrough", 0.03)
    mlgym.register("model", "net")(Net)
    mlgym.register(kind, "part")(part)
    return config | {"model": "net", kind: "part"}


def test_a_swept_penalty_over_trainable_weights_counts_for_each_member(tmp_path):
    model = {"use": "l1_net", "l1": sweep(0.1, 0.01, 0.0)}
    results = train(digits(model=model, epochs=3, precision="float64"), tmp_path)
    accuracies = results.jobs().set_index("model.l1")["test/accuracy"]
    assert accuracies.to_dict() == pytest.approx({0.1: 0.106, 0.01: 0.964, 0.0: 0.964}, abs=5e-4)


def test_a_tiny_penalty_is_not_dropped(tmp_path):
    results = train(digits(model={"use": "l1_net", "l1": 1e-5}, epochs=15, seed=sweep(0, 1)), tmp_path)
    # With no penalty it is 0.07594.
    assert results.jobs().set_index("seed")["test/loss"][0] == pytest.approx(0.07578, abs=4e-5)


def test_a_helper_object_follows_members_that_stop_at_different_epochs(tmp_path):
    config = config_of("HelperObject", sweep(0.9, 0.03, 0.01)) | {"early_stopping": {"use": "patience", "epochs": 1}}
    results = train(config, tmp_path / "default")
    assert len({job.result.trained for job in results.state.jobs.values()}) > 1
    assert_same_run(results, train(config, tmp_path / "plain", plain=True), 1e-7)


def test_a_helper_object_follows_folds_with_different_numbers_of_batches(tmp_path):
    x, y = splits()["train"]
    mlgym.register("data", "odd_rows")(lambda: (x[:97], y[:97]))  # 48 or 49 rows, so three or four batches
    folds = {"data": "odd_rows", "validation": {"use": "cv", "folds": 2, "refit": False}}
    config = config_of("HelperObject", 0.03) | folds
    assert_same_run(train(config, tmp_path / "default"), train(config, tmp_path / "plain", plain=True), 1e-7)


class Calibrated(nn.Module):
    def __init__(self, data: mlgym.DataSpec):
        super().__init__()
        self.linear, self.calibrator = nn.Linear(data.n_features, 1), None

    def finalize(self, train, val):
        logits, positive = torch.cat([self(batch.x) for batch in val]), torch.cat([batch.positive for batch in val])
        self.calibrator = IsotonicRegression(out_of_bounds="clip", y_min=0.1, y_max=0.9).fit(logits, positive)

    def forward(self, x):
        logits = self.linear(x)[:, 0]
        if self.calibrator is None:
            return logits
        return torch.from_numpy(self.calibrator.predict(logits.detach().numpy())).float().logit()


def test_a_calibrator_fitted_at_the_end_is_stored(tmp_path):
    mlgym.register("model", "calibrated")(Calibrated)
    config = small(tmp_path, model="calibrated")
    train(config, tmp_path / "run")
    results = mlgym.load(tmp_path / "run")
    stored = results.predictions()
    predicted = results.predict(np.load(config["data"]["path"])["x"][stored["row"]])
    assert stored["score"].min() == pytest.approx(np.log(0.1 / 0.9))  # the calibrator's lower limit
    np.testing.assert_allclose(predicted["score"], stored["score"], atol=1e-5)


class RisingLoss(nn.Module):
    """Adds the number of updates so far, which leaves the gradients as they are."""

    def __init__(self):
        super().__init__()
        self.register_buffer("updates", torch.zeros(()))

    def after_step(self):
        self.updates += 1

    def forward(self, predictions, batch):
        return cross_entropy(predictions, batch) + self.updates


@pytest.mark.parametrize("seed", [0, sweep(0, 1)])
def test_after_step_runs_on_a_loss(tmp_path, seed):
    config = with_part("loss", RisingLoss) | {"seed": seed}
    rising, level = train(config, tmp_path / "rising"), train(config | {"loss": "research"}, tmp_path / "level")
    for job, twin in zip(rising.state.jobs.values(), level.state.jobs.values(), strict=True):
        added = np.subtract(job.history.curve("val/loss"), twin.history.curve("val/loss"))
        np.testing.assert_allclose(added, [8, 16, 24, 32, 40, 48])


def test_finalize_runs_on_a_loss(tmp_path):
    class CountsRows(nn.Module):
        rows = 0

        def finalize(self, train, val):
            self.rows = len(train.targets)

        def forward(self, predictions, batch):
            return cross_entropy(predictions, batch) + self.rows

    results = train(with_part("loss", CountsRows), tmp_path)
    test = results.batches()["test"]
    expected = F.cross_entropy(results.model()(test.x), test.y).item() + 116
    assert results.jobs()["test/loss"][0] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["model", "loss"])
def test_a_misspelt_hook_is_refused(tmp_path, kind):
    class Misspelt(Net if kind == "model" else RisingLoss):
        def after_stpe(self):
            pass

    with pytest.raises(ConfigError, match=r"Misspelt\.after_stpe\. Did you mean 'after_step'"):
        train(with_part(kind, Misspelt), tmp_path)


def test_state_that_cannot_be_stored_fails_in_the_first_epoch(tmp_path):
    class KeepsMemory(Net):
        def after_step(self):
            self.memory = memoryview(b"")

    results = mlgym.run(with_part("model", KeepsMemory), tmp_path, workers=0, quiet=True, device="cpu")
    (error,) = results.failed.values()
    assert "`model.memory`" in error and "state_dict" in error
    assert not events(tmp_path, "epoch")


def test_a_dry_run_shows_the_error_of_a_trial_step(tmp_path):
    class Broken(Net):
        def forward(self, x):
            raise ValueError("the gate has no input")

    config = with_part("model", Broken) | {"seed": sweep(0, 1)}
    result = invoke("run", "--config", write_config(tmp_path, config), "--dry-run", "--workers", 0)
    assert "the gate has no input" in " ".join(result.output.split())


def test_a_table_that_the_model_changes_fails_the_job_by_name(tmp_path):
    class Tabled(Net):
        def setup(self):
            self.table = pd.Series({"gain": 1.0})

        def after_step(self):
            self.table["gain"] *= 0.99

        def forward(self, x):
            return super().forward(x) * self.table["gain"]

    results = mlgym.run(with_part("model", Tabled), tmp_path, workers=0, quiet=True)
    (error,) = results.failed.values()
    assert "`model.table` holds a Series, whose state cannot be stored" in error
