"""Everyday research code gives what a plain PyTorch loop gives: in a sweep that is extended halfway, and alone."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import mlgym
from support.research.base import IDIOMS, config_of, cross_entropy, splits
from support.research.loop import PlainLoop
from support.runs import assert_same_run, sweep, train

RATE, EPOCHS, TOLERANCE = 0.03, 6, 1e-7
STAY_STACKED = {
    *("WeightAveraging", "BornAgain", "LotteryTicket", "TorchPrune", "GrowingDepth", "LoraMerge", "ResetHead"),
    *("AlternatingFreeze", "FrozenBatchNorm", "NumpyTemperature", "EarlyDropout", "UncertaintyWeighting", "Lookahead"),
    *("KeepsLastGradient", "DecaysWhenZeroing", "ResetsOneStepCount", "AugmentsWhileTraining", "WeightForEachRow"),
}


@pytest.fixture(autouse=True)
def replays(monkeypatch):
    monkeypatch.setattr("sys.gettrace", lambda: None)  # a coverage tool would turn replays off


def extended_sweep(config, folder):
    train(config | {"seed": sweep(0, 1), "epochs": EPOCHS // 2}, folder)
    results = mlgym.resume(folder, epochs=EPOCHS, workers=0, quiet=True, device="cpu")
    assert not results.failed, next(iter(results.failed.values()))
    return results


def assert_as_plain_loop(job, name, expected):
    history = [job.history.curve("train/loss"), job.history.curve("val/loss")]
    np.testing.assert_allclose(np.transpose(history), expected[:, :2], atol=TOLERANCE, rtol=0)
    if not hasattr(IDIOMS[name].parts["model"], "finalize"):
        assert job.result.metrics["test/loss"] == pytest.approx(expected[expected[:, 1].argmin(), 2], abs=TOLERANCE)


def assert_saved_is_scored(results, job_id):
    for split in ("val", "test"):
        x, y = map(torch.from_numpy, splits()[split])
        with torch.no_grad():
            outputs = results.model(job_id)(x.double())
        losses = cross_entropy(outputs if isinstance(outputs, dict) else {"logits": outputs}, SimpleNamespace(y=y))
        reported = results.state.jobs[job_id].result.metrics[f"{split}/loss"]
        assert losses.mean().item() == pytest.approx(reported, abs=TOLERANCE)


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_trains_as_in_plain_pytorch(tmp_path, name):
    config = config_of(name, RATE)
    swept, alone = extended_sweep(config, tmp_path / "swept"), train(config | {"seed": 1}, tmp_path / "alone")
    if IDIOMS[name].draws:
        plain = train(config | {"seed": sweep(0, 1)}, tmp_path / "plain", plain=True)
        assert_same_run(swept, plain, TOLERANCE)
        for job_id, job in alone.state.jobs.items():
            assert job.result.metrics == pytest.approx(plain.state.jobs[job_id].result.metrics, abs=TOLERANCE)
    else:
        expected = [PlainLoop(name, seed, RATE).train(EPOCHS) for seed in (0, 1)]
        for job in [*swept.state.jobs.values(), *alone.state.jobs.values()]:
            assert_as_plain_loop(job, name, expected[job.seed])
    last = list(swept.state.jobs)[-1]
    # These need the idiom's own loss, inputs or random draws to be scored again.
    if not IDIOMS[name].parts.keys() & {"loss", "collator"} and name != "MonteCarloDropout":
        assert_saved_is_scored(swept, last)
    if name in STAY_STACKED:
        assert swept.state.jobs[last].result.fast_paths["stack"] == "yes"
