"""A CUDA graph gives the bits of an eager step, and whatever goes wrong with one costs only speed."""

import pytest
import torch
from torch import nn

import mlgym
from mlgym.backends.torch.replay.graphs import CudaGraph
from mlgym.planning.capacity import Capacity
from support.runs import assert_same_run, blobs, crash, events, small, stack_sizes, sweep, train

ALONE_AND_STACKED = pytest.mark.parametrize("seed", [0, sweep(0, 1, 2)], ids=["alone", "stacked"])


@pytest.fixture
def eager(tmp_path, monkeypatch):
    """Trains a config without graphs."""

    def run(config, device="cpu"):
        with monkeypatch.context() as patch:
            patch.setattr("mlgym.backends.torch.replay.executor.FEWEST_CALLS", 10**9)
            return train(config, tmp_path / "eager", device=device)

    return run


def replay_verdict(results):
    (verdict,) = {job.result.fast_paths["replay"] for job in results.state.jobs.values()}
    return verdict


@ALONE_AND_STACKED
@pytest.mark.parametrize(
    "changes",
    [
        {"model": {"use": "mlp", "hidden": [8], "dropout": 0.3}, "scheduler": "one_cycle_lr", "clip_norm": 0.5},
        {"model": {"use": "conv_net", "channels": [2], "hidden": [], "batch_norm": True}, "optimizer": "sgd"},
    ],
    ids=["mlp", "conv_net"],
)
def test_training_and_evaluation_are_captured_and_replayed(tmp_path, device, graphs, eager, changes, seed):
    config = small(tmp_path, data=blobs(tmp_path, rows=80, shape=(1, 6, 6)), epochs=12, seed=seed, **changes)
    results = train(config, tmp_path / "run", device=device)
    assert replay_verdict(results) == "yes"
    # The backward pass and the evaluation and, in a stack, the update.
    assert len(graphs.in_use()) == (2 if seed == 0 else 3)
    assert_same_run(results, eager(config, device))


def test_a_stack_with_graphs_equals_plain_training(tmp_path, device, graphs):
    optimizer = {"use": sweep("adam", "adamw"), "lr": sweep(0.1, 0.01), "weight_decay": 0.1}
    config = small(tmp_path, optimizer=optimizer, precision="float64")
    results = train(config, tmp_path / "run", device=device)
    assert graphs.in_use()
    assert_same_run(results, train(config, tmp_path / "plain", device=device, plain=True), 1e-8)


@ALONE_AND_STACKED
def test_a_warm_start_is_exact(tmp_path, device, graphs, monkeypatch, seed):
    config = small(tmp_path, epochs=6, seed=seed, checkpoint_seconds=0, model={"use": "mlp", "dropout": 0.2})
    crash(config, tmp_path / "run", lambda e: e["type"] == "checkpoint" and e["epoch"] == 3, monkeypatch, device=device)
    assert graphs.in_use()
    assert_same_run(mlgym.resume(tmp_path / "run", quiet=True), train(config, tmp_path / "straight", device=device))


def test_after_a_failed_capture_the_stack_goes_on_eagerly(tmp_path, stand_in, graphs, eager):
    stand_in.fails_to_capture, config = True, small(tmp_path, seed=sweep(0, 1, 2))
    results = train(config, tmp_path / "run")
    assert stack_sizes(results) == [3]
    assert replay_verdict(results) == "no: recording it failed (RuntimeError)"
    assert_same_run(results, eager(config))


@pytest.mark.gpu
def test_a_capture_that_cuda_refuses_leaves_the_gpu_usable(tmp_path, graphs, eager):
    @mlgym.register("model", "waiting")
    class Waiting(nn.Linear):
        def __init__(self, data):
            super().__init__(data.n_features, 2)

        def forward(self, x):
            if x.is_cuda:
                torch.cuda.current_stream().synchronize()
            return super().forward(x)

    config = small(tmp_path, model="waiting", seed=sweep(0, 1))
    results = train(config, tmp_path / "run", device="cuda:0")
    assert stack_sizes(results) == [2]
    assert_same_run(results, eager(config, "cuda:0"))
    assert replay_verdict(train(small(tmp_path), tmp_path / "next", device="cuda:0")) == "yes"


def test_a_graph_that_does_nothing_is_never_used(tmp_path, device, graphs, eager, monkeypatch):
    monkeypatch.setattr(CudaGraph, "replay", lambda graph: graph.outputs)
    config = small(tmp_path, seed=sweep(0, 1))
    results = train(config, tmp_path / "run", device=device)
    assert graphs.captured
    assert replay_verdict(results) == "no: a replay of it differed from Python"
    assert_same_run(results, eager(config, device))


def test_an_audit_undoes_what_a_graph_got_wrong_later(tmp_path, device, graphs, eager, monkeypatch):
    replay = CudaGraph.replay
    monkeypatch.setattr(
        CudaGraph, "replay", lambda graph: graph.outputs if len(graphs.replayed) > 30 else replay(graph)
    )
    config = small(tmp_path, epochs=6, seed=sweep(0, 1))
    results = train(config, tmp_path / "run", device=device)
    assert "without replays" in events(tmp_path / "run", "note")[-1]["text"]
    assert_same_run(results, eager(config, device))


def test_a_weight_that_only_the_short_batch_leaves_out_keeps_its_own_step_count(tmp_path, device, graphs, eager):
    @mlgym.register("model", "gated")
    class Gated(nn.Module):
        def __init__(self, data):
            super().__init__()
            self.first, self.second = nn.Linear(data.n_features, 2), nn.Linear(data.n_features, 2)

        def forward(self, x):
            return self.first(x) + self.second(x) if len(x) == 16 else self.first(x)

    config = small(tmp_path, model="gated", seed=sweep(0, 1))
    results = train(config, tmp_path / "run", device=device)
    assert replay_verdict(results) == "yes"
    assert_same_run(results, eager(config, device))


def test_no_graph_is_captured_on_a_gpu_that_is_nearly_full(tmp_path, stand_in, graphs):
    stand_in.free = 2000
    assert "too much of the GPU's memory" in replay_verdict(train(small(tmp_path), tmp_path / "run"))
    assert not graphs.captured


def test_each_device_has_a_stream_of_its_own(tmp_path, stand_in, graphs, monkeypatch):
    callers, runs = stand_in.current, []
    for name in ("cpu:0", "cpu:1"):
        monkeypatch.setattr("mlgym.execution.runner.local_capacity", lambda *_, name=name: Capacity([name], 1))
        runs.append(train(small(tmp_path, seed=sweep(0, 1)), tmp_path / name))
        assert replay_verdict(runs[-1]) == "yes"
        assert stand_in.current == callers
    assert_same_run(*runs)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two GPUs")
def test_a_second_gpu_in_the_same_process(tmp_path, graphs):
    config = small(tmp_path, seed=sweep(0, 1), precision="float64")
    runs = [train(config, tmp_path / name, device=name) for name in ("cuda:0", "cuda:1")]
    assert list(map(replay_verdict, runs)) == ["yes", "yes"]
    assert torch.cuda.current_device() == 0
    assert_same_run(*runs, 1e-8)


@pytest.mark.gpu
@pytest.mark.parametrize("draws", [True, False], ids=["unkeyed draws", "a counter on the CPU"])
def test_what_a_graph_would_leave_out_runs_eagerly(tmp_path, graphs, eager, draws):
    @mlgym.register("model", "changing")
    class Changing(nn.Linear):
        def __init__(self, data):
            super().__init__(data.n_features, 2)
            self.steps = torch.zeros(())

        def forward(self, x):
            factor = torch.poisson(torch.ones_like(x)) if draws else self.steps.add_(self.training).sqrt()
            return super().forward(x * factor)

    config = small(tmp_path, model="changing")
    results = train(config, tmp_path / "run", device="cuda:0")
    assert not graphs.captured
    assert_same_run(results, eager(config, "cuda:0"))
