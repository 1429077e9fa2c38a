"""`--plain` on run, resume and verify."""

import json

import pytest
import torch

import mlgym
from mlgym.backends.torch.loop import Loop
from mlgym.execution import outcomes
from support.runs import assert_same_run, events, invoke, small, stack_sizes, sweep, train, write_config


def test_a_plain_run_trains_fast_jobs_again_and_plain_ones_never(tmp_path):
    config = write_config(tmp_path, small(tmp_path, seed=sweep(0, 1, 2)))
    assert stack_sizes(train(config, tmp_path / "run")) == [3]
    command = ["run", "-c", config, "--out", tmp_path / "run", "--workers", 0, "--device", "cpu", "--plain"]
    assert "Training 3 jobs again" in invoke(*command, "--dry-run").stdout
    assert "Training 3 jobs again" in invoke(*command).stderr
    assert_same_run(train(config, tmp_path / "fresh", plain=True), mlgym.load(tmp_path / "run"))
    assert [len(event["jobs"]) for event in events(tmp_path / "run", "done")] == [3, 1, 1, 1]
    assert invoke(*command).exit_code == 0
    train(config, tmp_path / "run")
    assert len(events(tmp_path / "run", "done")) == 4
    assert "bit for bit" in invoke("verify", tmp_path / "run", "--workers", 0).stdout


def test_a_plain_resume_says_what_it_keeps_and_stays_plain(tmp_path):
    folder = train(small(tmp_path, seed=sweep(0, 1)), tmp_path / "run").folder
    assert "without --plain is kept" in invoke("resume", folder, "--plain", "--epochs", 5).stderr
    assert invoke("resume", folder, "--epochs", 6).exit_code == 0
    assert [launch["settings"]["plain"] for launch in events(folder, "launch")] == [False, True, True]
    assert [(len(start["jobs"]), start["epoch"]) for start in events(folder, "start")] == [
        (2, 0),
        *[(1, 4)] * 2,
        *[(1, 5)] * 2,
    ]


def test_each_jobs_record_has_its_fast_paths(tmp_path):
    results = train(small(tmp_path, seed=sweep(0, 1)), tmp_path / "run")
    (done,) = events(results.folder, "done")
    rows = json.loads(invoke("results", results.folder, "--by", "job", "--format", "json").stdout)
    assert [row["fast_paths"] for row in rows] == results.jobs()["fast_paths"].tolist() == [done["fast_paths"]] * 2
    assert done["fast_paths"]["stack"] == "yes"


def test_verify_plain_takes_drift_in_float32_for_rounding(tmp_path):
    model = {"use": "mlp", "hidden": [32, 32], "batch_norm": True}
    config = small(tmp_path, seed=sweep(0, 1), epochs=30, model=model, optimizer={"use": "adam", "lr": 0.03})
    fast, plain = train(config, tmp_path / "fast"), train(config, tmp_path / "plain", plain=True)
    assert stack_sizes(fast) == [2]
    pair = [outcomes.read_outcome(run.folder, run.state, fast.best_job) for run in (fast, plain)]
    assert outcomes.score_difference(*pair, 1e-4)
    verdict = mlgym.verify(fast.folder, plain=True, workers=0, quiet=True)
    assert verdict.matches, verdict


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("still_there", [True, False])
def test_verify_plain_finds_a_fault_as_small_as_float32s_rounding(tmp_path, monkeypatch, still_there, precision):
    """The planted fault shrinks a stack's weights a little, as a dropped penalty would let them grow."""
    train_epochs = Loop.train

    def faulty(self, until):
        if len(self.members.all) > 1:
            for member in self.members.all:
                for parameter in member.network.parameters():
                    parameter.data *= 1 - (2e-7 if still_there else 1e-3)
        train_epochs(self, until)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "train", faulty)
        results = train(small(tmp_path, seed=sweep(0, 1), precision=precision), tmp_path / "run")
        if not still_there:  # as after an upgrade
            patch.undo()
        outcome = invoke("verify", results.folder, "--plain", "--workers", 0)
    assert outcome.exit_code == 1
    assert "DIFFERS" in outcome.stdout


def test_a_job_that_left_its_stack_is_verified_by_leaving_it_again(tmp_path):
    @mlgym.register("model", "late_numpy")
    class LateNumpy(torch.nn.Linear):
        def __init__(self):
            super().__init__(6, 2)
            self.epochs = 0

        def train(self, mode=True):
            self.epochs += mode and not self.training
            return super().train(mode)

        def forward(self, x):
            out = super().forward(x)
            return out / (1 + float(out.detach().abs().mean())) if self.epochs > 3 else out

    results = train(small(tmp_path, seed=sweep(0, 1), epochs=8, model="late_numpy"), tmp_path / "run")
    assert [len(stack["jobs"]) for stack in events(results.folder, "stack")] == [2, 1, 1]
    assert events(results.folder, "start")[-1]["epoch"] > 0
    verdicts = mlgym.verify(results.folder, everything=True, workers=0, quiet=True).verdicts
    assert set(verdicts.values()) == {"matches bit for bit"}
    assert mlgym.verify(results.folder, plain=True, workers=0, quiet=True).matches
