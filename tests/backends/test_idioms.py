"""Whatever is done to a member, by whom and whenever, the result is that of a plain PyTorch loop.

`MLGYM_IDIOM_CASES=1000 pytest -s tests/backends/test_idioms.py -k drawn` runs it long, and counts what stayed stacked.
"""

import os
import random
from collections import Counter

import numpy as np
import pytest
import torch

import mlgym
from mlgym.config.user_code import reads
from support import idioms
from support.idioms import Case
from support.runs import assert_same_run, crash, events, train

SEEDS = (0, 1, 2)
CASES = int(os.environ.get("MLGYM_IDIOM_CASES", 6))
STAYED = Counter()


@pytest.fixture(autouse=True)
def components(monkeypatch):
    monkeypatch.setattr("sys.gettrace", lambda: None)  # a coverage tool would turn replays off
    monkeypatch.setenv("IDIOM_GAIN", "1")
    idioms.register()


@pytest.fixture(scope="module", autouse=True)
def counts():
    yield
    print(f"\nCases that equalled the plain loop, by whether they stayed stacked: {dict(STAYED)}")


def assert_plain(results, expected):
    x, y = map(torch.from_numpy, idioms.rows())
    for job in results.state.jobs.values():
        history = expected[job.seed]
        curves = np.transpose([job.history.curve(name) for name in ("train/loss", "val/loss")])
        np.testing.assert_allclose(curves, history[:, :2], rtol=1e-7)
        _, val_loss, test_loss = history[history[:, 1].argmin()]
        assert [job.result.metrics[f"{split}/loss"] for split in ("val", "test")] == pytest.approx(
            [val_loss, test_loss]
        )
        with torch.no_grad():
            stored = idioms.Loss()(results.model(job.id)(x[idioms.TEST]), idioms.Batch(y[idioms.TEST]))
        assert stored.mean().item() == pytest.approx(test_loss)


def as_in_a_new_process():
    """Globals and the environment are part of a job's identity."""
    idioms.reset_globals()
    reads.overwritten.clear()


def is_stacked(folder):
    return [len(event["jobs"]) for event in events(folder, "done")] == [len(SEEDS)]


@pytest.mark.parametrize("number", range(CASES))
def test_drawn_idioms_in_a_stack_alone_and_across_a_warm_start(tmp_path, monkeypatch, number):
    rng = random.Random(number)
    case = Case.drawn(rng)
    expected = {seed: idioms.plain_loop(case, seed) for seed in SEEDS}
    config = case.config(SEEDS)
    as_in_a_new_process()
    stacked = train(config, tmp_path / "stacked")
    assert_plain(stacked, expected)
    assert_plain(train(case.config(SEEDS[:1]), tmp_path / "alone"), expected)

    as_in_a_new_process()
    last = rng.randint(2, idioms.EPOCHS)
    if rng.random() < 0.5:
        train(config | {"epochs": last - 1}, tmp_path / "resumed")
    else:  # with a checkpoint at every seventh chance, so also within epochs
        chances = iter(range(10**6))
        monkeypatch.setattr("mlgym.backends.torch.checkpoints.Checkpoints.due", lambda _: next(chances) % 7 == 6)
        crash(config, tmp_path / "resumed", lambda e: e["type"] == "epoch" and e["epoch"] == last, monkeypatch)
    as_in_a_new_process()
    resumed = mlgym.resume(tmp_path / "resumed", epochs=idioms.EPOCHS, quiet=True)
    assert_same_run(stacked, resumed)
    STAYED[is_stacked(tmp_path / "stacked")] += 1


@pytest.mark.parametrize(
    "changes",
    [
        ("freeze", "unfreeze", "swap_module", "number"),
        ("mask", "data", "buffer", "helper"),
        ("prune", "gradient_hook", "forward_hook"),
        ("parametrize", "global", "global_dict", "environment"),
        ("grow", "forget_moments"),
    ],
    ids="-".join,
)
def test_what_is_done_between_epochs_stays_stacked(tmp_path, changes):
    case = Case(("l1",), changes, "scheduler", at=2)
    results = train(case.config(SEEDS), tmp_path / "run")
    assert_plain(results, {seed: idioms.plain_loop(case, seed) for seed in SEEDS})
    assert is_stacked(tmp_path / "run")
    assert {job.result.fast_paths["stack"] for job in results.state.jobs.values()} == {"yes"}
