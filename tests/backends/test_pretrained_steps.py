"""Weights from an earlier run get their inputs as they did there."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import mlgym
from mlgym.core.problems import ConfigError
from support.runs import assert_same_run, crash, stack_sizes, sweep, train

pytestmark = pytest.mark.filterwarnings("ignore:In .* rows")

UNCHANGED = {"use": "sgd", "lr": 0.0}


def people(seed, shift=0.0, towns="abc"):
    rng = np.random.default_rng(seed)
    age, income = rng.normal(40 + shift, 10, 80), rng.normal(3000, 500 + 20 * shift, 80)
    frame = pd.DataFrame({"age": age, "town": rng.choice(list(towns), 80), "income": income, "size": rng.random(80)})
    return frame.assign(y=age + income / 100).mask((rng.random((80, 5)) < 0.1) & (np.arange(5) == 0))


def config(folder, frame, name, **changes):
    frame.to_csv(folder / f"{name}.csv", index=False)
    data = {"use": "table", "path": str(folder / f"{name}.csv"), "target": "y"}
    return {"epochs": 1, "data": data, "model": {"use": "mlp", "hidden": [8]}} | changes


@pytest.mark.parametrize(
    ("dropped", "steps"),
    [
        ([], {}),
        ([], {"preprocess": ["min_max", {"use": "noise", "std": 0.1}]}),
        (["town"], {"precision": "float64", "preprocess": "min_max"}),
    ],
)
def test_before_tuning_the_model_predicts_as_the_earlier_one(tmp_path, dropped, steps):
    earlier = train(config(tmp_path, people(0).drop(columns=dropped), "old", **steps), tmp_path / "earlier")
    new = people(1, shift=30, towns="bcde")[["income", "y", "size", "age", "town"]].drop(columns=dropped)[:70]
    later = train(config(tmp_path, new, "new", init_from=earlier, optimizer=UNCHANGED), tmp_path / "later")
    np.testing.assert_allclose(later.predict(new).prediction, earlier.predict(new).prediction, rtol=1e-5)
    assert not later.state.notes
    if dropped:  # `later` puts its columns in order, and passes that on
        third = config(tmp_path, new, "new", init_from=later, optimizer=UNCHANGED, preprocess="min_max")
        pd.testing.assert_frame_equal(train(third, tmp_path / "third").predict(new), later.predict(new))


def test_the_steps_stay_with_the_run_and_apart_from_fitted_ones(tmp_path, monkeypatch):
    earlier = train(config(tmp_path, people(0), "old", preprocess="min_max"), tmp_path / "earlier")
    path = str(tmp_path / "earlier")
    starts = sweep(path, {"path": path, "preprocess": False})
    later = config(tmp_path, people(1, shift=30)[:70], "new", init_from=starts, seed=sweep(0, 1), epochs=2)
    whole = train(later, tmp_path / "whole")
    assert stack_sizes(whole) == [2, 2]
    first, *_, last = whole.state.jobs
    expected = earlier.model().preprocess.state_dict()
    torch.testing.assert_close(whole.model(first).preprocess.state_dict(), expected, equal_nan=True)
    assert type(whole.model(last).preprocess[1]).__name__ == "StandardizeTable"
    (note,) = train(later | {"preprocess": "standardize", "seed": 0}, tmp_path / "other").state.notes
    assert "another `preprocess`, so the preprocessing is fitted anew" in note["text"]

    crash(later, tmp_path / "resumed", lambda event: event["type"] == "epoch", monkeypatch)
    shutil.rmtree(path)
    assert_same_run(whole, mlgym.resume(tmp_path / "resumed", workers=0, quiet=True))
    whole.export(tmp_path / "job.yaml", first)
    again = train(tmp_path / "job.yaml", tmp_path / "again")
    torch.testing.assert_close(again.model().preprocess.state_dict(), expected, equal_nan=True)


def test_a_new_output_layer_gets_the_units_of_the_new_targets(tmp_path):
    train(config(tmp_path, people(0), "old"), tmp_path / "earlier")
    new = people(1).eval("y = y / 1000")
    start = {"path": str(tmp_path / "earlier"), "exclude": ["layers.2"]}
    later = train(config(tmp_path, new, "new", init_from=start), tmp_path / "later")
    assert later.predict(new).prediction.mean() == pytest.approx(new.y.mean(), rel=0.2)


@pytest.mark.parametrize("in_a_buffer", [True, False])
def test_a_users_step_is_taken_over_or_refused(tmp_path, in_a_buffer):
    @mlgym.register("preprocess", "by_largest")
    class ByLargest(nn.Module):
        def fit(self, batches):
            (self.register_buffer if in_a_buffer else self.__setattr__)("largest", torch.cat(list(batches)).amax(0))

        def forward(self, x):
            return x / self.largest

    earlier = train(config(tmp_path, people(0), "old", preprocess="by_largest"), tmp_path / "earlier")
    later = config(tmp_path, people(1, shift=30), "new", init_from=earlier)
    with pytest.raises(ConfigError, match="expect inputs from your step" if in_a_buffer else "outside its buffers"):
        train(later, tmp_path / "refused")
    if in_a_buffer:
        taken = train(later | {"preprocess": "by_largest"}, tmp_path / "later").model().preprocess[-1]
        assert torch.equal(taken.largest, earlier.model().preprocess[-1].largest)
