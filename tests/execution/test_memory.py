"""A sweep's memory does not grow with the jobs that have ended."""

import weakref

import torch

import mlgym
from mlgym.core import garbage
from support.runs import small, sweep, train


def test_trials_and_finished_jobs_are_freed(tmp_path, monkeypatch):
    monkeypatch.setattr(garbage, "FIRST_COLLECTION", 0)
    monkeypatch.setattr(garbage, "WORK_PER_COLLECTION", 0)
    alive, counts, build = weakref.WeakSet(), [], torch.nn.Linear.reset_parameters

    def counted(layer):
        alive.add(layer)
        counts.append(len(alive))
        build(layer)

    @mlgym.register("model", "named")
    class Named(torch.nn.Linear):
        def __init__(self, name: str):
            super().__init__(6, 2)

    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", counted)
    with garbage.collector_paused():
        train(small(tmp_path, epochs=1, model={"use": "named", "name": sweep(*"abcd")}), tmp_path / "run")
    assert len(counts) >= 8  # a trial and a job for each
    assert max(counts) <= 2  # a job, and the copy that checks its stored weights
