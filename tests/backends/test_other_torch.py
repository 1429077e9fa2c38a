"""On a torch whose private functions differ, jobs train plainly, and the run says so."""

import re
from pathlib import Path

import pytest
import torch

import mlgym
from mlgym.backends.torch.compatibility import PRIVATE_NAMES, why_no_fast_paths
from support.runs import assert_same_run, events, small, stack_sizes, sweep, train


@pytest.fixture(autouse=True)
def checked_anew():
    why_no_fast_paths.cache_clear()
    yield
    why_no_fast_paths.cache_clear()


def test_the_installed_torch_has_the_fast_paths():
    assert why_no_fast_paths() is None


def test_every_private_name_in_the_source_is_checked():
    source = "".join(file.read_text() for file in Path(mlgym.__file__).parent.glob("backends/**/*.py"))
    used = set(re.findall(r"(?<![\w.`])torch\.(_(?!_)[\w.]+)", source))
    assert used - {"_C._VariableFunctions"} <= set(PRIVATE_NAMES)  # that one holds torch's public functions


@pytest.mark.parametrize("is_gone", [True, False], ids=["gone", "another signature"])
def test_jobs_train_plainly_with_a_note(tmp_path, monkeypatch, is_gone):
    config = small(tmp_path, seed=sweep(0, 1), epochs=2)
    plain = train(config, tmp_path / "plain", plain=True)
    why_no_fast_paths.cache_clear()
    if is_gone:
        for name in ("is_batchedtensor", "_add_batch_dim", "_unwrap_batched"):
            monkeypatch.delattr(torch._C._functorch, name)
        monkeypatch.delattr(torch._C, "_DisableTorchDispatch")
    else:
        monkeypatch.setattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda: None)
    results = train(config, tmp_path / "run")
    dropping = [train(config | {"model": {"use": "mlp", "dropout": 0.5}}, tmp_path / name) for name in "ab"]
    monkeypatch.undo()  # torch's own comparisons need those functions
    assert stack_sizes(results) == [1, 1]
    assert [note["text"].split(":")[0] for note in events(results.folder, "note")] == [
        "Training plainly, and more slowly"
    ]
    assert all(
        torch.__version__ in why for job in results.state.jobs.values() for why in job.result.fast_paths.values()
    )
    assert_same_run(results, plain)
    assert_same_run(*dropping)
