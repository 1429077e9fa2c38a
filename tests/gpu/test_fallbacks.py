"""Determinism, memory and torch's settings on a GPU."""

import threading
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import mlgym
from mlgym.backends.torch.batch_source import BatchSource
from mlgym.backends.torch.randomness import own_random_state, random_state
from mlgym.backends.torch.settings import gpu_settings, lacks_deterministic_kernel
from support.runs import assert_same_run, events, small, stack_sizes, sweep, train


def model(forward):
    @mlgym.register("model", "changed")
    class Changed(nn.Linear):
        def __init__(self, data):
            super().__init__(data.n_features, 2)

        def forward(self, x):
            return forward(super().forward(x))

    return "changed"


def with_a_nondeterministic_kernel(logits):
    """`put_` has no deterministic kernel on any device."""
    first = torch.zeros(1, dtype=torch.long, device=logits.device)
    return logits * torch.zeros(1, device=logits.device).put_(first, torch.ones(1, device=logits.device))


@pytest.mark.parametrize("seed", [0, sweep(0, 1)], ids=["alone", "stacked"])
def test_without_a_deterministic_kernel_the_job_trains_and_says_so(tmp_path, device, seed):
    config = small(tmp_path, model=model(with_a_nondeterministic_kernel), seed=seed)
    results = train(config, tmp_path / "run", device=device)
    assert stack_sizes(results) == [len(results.state.jobs)]
    assert set(results.jobs()["inexact"]) == {"torch has no deterministic kernel for put_ on a GPU."}
    assert "is not bit for bit" in str(results)
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_nondeterministic_kernel_in_prepare(tmp_path, device):
    @mlgym.register("model", "prepared")
    class Prepared(nn.Linear):
        def __init__(self, data):
            super().__init__(data.n_features, 2)

        def prepare(self, train):
            with_a_nondeterministic_kernel(self.bias)

    assert train(small(tmp_path, model="prepared"), tmp_path / "run", device=device).jobs()["inexact"].all()


def test_a_stack_that_fails_only_on_the_gpu_goes_on_alone(tmp_path, device):
    def reads_values_on_the_gpu(logits):
        return logits + 0 * logits.sum().item() if torch.are_deterministic_algorithms_enabled() else logits

    config = small(tmp_path, model=model(reads_values_on_the_gpu), seed=sweep(0, 1), epochs=1)
    results = train(config, tmp_path / "run", device=device)
    assert stack_sizes(results) == [1, 1, 2]
    assert "reads a tensor's values" in events(results.folder, "note")[0]["text"]


def test_an_error_that_is_its_own_cause_names_no_kernel():
    error = RuntimeError("A fault.")
    error.__cause__ = error
    assert lacks_deterministic_kernel(error) is None


def test_steps_are_strictly_deterministic_and_run_in_one_thread(tmp_path, device):
    seen = set()

    def note(*_):
        seen.add((torch.get_deterministic_debug_mode(), threading.current_thread()))

    def watched(logits):
        if logits.requires_grad and torch.are_deterministic_algorithms_enabled():  # not in the planner's trial
            logits.register_hook(note)
        return logits

    results = train(small(tmp_path, model=model(watched), epochs=1), tmp_path / "run", device=device)
    assert seen == {(2, threading.current_thread())}
    assert results.jobs()["inexact"].isna().all()


def test_data_that_does_not_fit_stays_on_the_host_and_changes_no_bit(tmp_path, device, monkeypatch):
    config = small(tmp_path, seed=sweep(0, 1))
    resident = train(config, tmp_path / "resident", device=device)
    monkeypatch.setattr("mlgym.backends.torch.batch_source.free_bytes", lambda device: 0)
    places, fetch = set(), BatchSource.fetch
    monkeypatch.setattr(BatchSource, "fetch", lambda source, *a: places.add(source.x.device.type) or fetch(source, *a))
    assert_same_run(resident, train(config, tmp_path / "host", device=device))
    assert places == {"cpu"}


def test_a_job_that_runs_out_of_memory_goes_on_without_graphs_and_resident_data(tmp_path, device, monkeypatch):
    config, fetch, move = small(tmp_path, checkpoint_seconds=0), BatchSource.fetch, BatchSource.move_to_host
    expected, calls, moved = train(config, tmp_path / "expected", device=device), [], []

    def fetch_until_full(source, *arguments):
        calls.append(None)
        if len(calls) > 20 and not moved:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return fetch(source, *arguments)

    monkeypatch.setattr(BatchSource, "fetch", fetch_until_full)
    monkeypatch.setattr(BatchSource, "move_to_host", lambda source: moved.append(move(source)))
    assert_same_run(expected, train(config, tmp_path / "run", device=device))
    assert "ran out of memory" in events(tmp_path / "run", "note")[-1]["text"]
    assert events(tmp_path / "run", "start")[-1]["epoch"] == 2


def precisions():
    backends = torch.backends
    return [kind.fp32_precision for kind in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)]


@pytest.mark.parametrize(
    "allow_tf32",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
    ],
    ids=["precision", "old switch", "new switch"],
)
def test_the_callers_settings_are_set_aside_and_come_back(tmp_path, device, allow_tf32):
    seen = set()

    def watched(logits):
        if torch.are_deterministic_algorithms_enabled():
            seen.add((*precisions(), torch.backends.cudnn.benchmark, torch.backends.cuda.matmul.allow_tf32))
        return logits

    with gpu_settings():  # it undoes this test's own changes
        torch.set_deterministic_debug_mode(0)
        torch.backends.cudnn.benchmark = True
        allow_tf32()
        before = precisions()
        train(small(tmp_path, model=model(watched), epochs=1), tmp_path / "run", device=device)
        assert (precisions(), torch.backends.cudnn.benchmark) == (before, True)
    assert before[0] == "tf32"
    assert seen == {("ieee", "ieee", "ieee", False, False)}


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.gpu)], ids=["stand-in", "cuda"])
def test_draws_from_a_gpus_generator_are_noticed_and_undone(monkeypatch, real):
    if real:
        torch.cuda.init()
        generator = torch.cuda.default_generators[0]
    else:
        generator = torch.Generator()
        cuda = SimpleNamespace(
            is_initialized=lambda: True,
            is_current_stream_capturing=lambda: False,
            current_device=lambda: 0,
            default_generators=[generator],
        )
        monkeypatch.setattr(torch, "cuda", cuda)
    before = random_state()
    with own_random_state():
        torch.rand(1, generator=generator, device=generator.device)
        assert random_state() != before
    assert random_state() == before
