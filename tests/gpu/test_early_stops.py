"""On a GPU, an early stop does not cost a new stack and new graphs."""

import pytest

import mlgym
from mlgym.backends.torch.stacking.engine import StackEngine
from support.runs import assert_same_run, crash, small, sweep, train


@pytest.fixture
def sizes(monkeypatch):
    """Of each stack that has trained."""
    engines, step = {}, StackEngine.step
    monkeypatch.setattr(StackEngine, "step", lambda e, *a: engines.update({e: len(e.members)}) or step(e, *a))
    return engines


def stopping(tmp_path, **changes):
    """Without improvements, each job stops one epoch after its patience. So one stops in each of the epochs 2 to 9."""
    patience = {"use": "patience", "epochs": sweep(*range(1, 9)), "min_delta": 100}
    settings = {"epochs": 9, "early_stopping": patience, "batch_size": 30, "track": ["train", "val"]}
    return small(tmp_path, scheduler="one_cycle_lr", **settings | changes)


def test_the_stack_is_rebuilt_only_when_half_has_stopped(tmp_path, device, sizes):
    @mlgym.register("loss", "with_a_term")
    def with_a_term(predictions, batch):
        errors = predictions["logits"][:, 1] - batch.y
        return {"loss": errors.square(), "size": errors.abs()}

    config = stopping(tmp_path, precision="float64", loss="with_a_term")
    results = train(config, tmp_path / "run", device=device)
    assert list(sizes.values())[1:] == [8, 4, 2]  # the first is the planner's trial
    assert sorted(job.result.trained for job in results.state.jobs.values()) == list(range(2, 10))
    assert_same_run(results, train(config, tmp_path / "plain", device=device, plain=True), 1e-8)


def test_a_warm_start_has_the_same_stack(tmp_path, device, sizes, monkeypatch):
    config = stopping(tmp_path, checkpoint_seconds=0)
    straight = train(config, tmp_path / "straight", device=device)
    crash(config, tmp_path / "run", lambda e: e["type"] == "epoch" and e["epoch"] == 4, monkeypatch, device=device)
    sizes.clear()
    assert_same_run(mlgym.resume(tmp_path / "run", quiet=True), straight)
    assert list(sizes.values()) == [8, 4, 2]


def test_a_job_that_may_be_extended_leaves_at_its_last_epoch(tmp_path, device):
    def config(epochs):
        return small(tmp_path, epochs=epochs, precision="float64")

    train(config(sweep(1, 2, 3, 4)), tmp_path / "run", device=device)
    extended = train(config(5), tmp_path / "run", device=device)
    assert_same_run(extended, train(config(5), tmp_path / "straight", device=device), 1e-8)
