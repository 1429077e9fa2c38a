"""How jobs are cut into stacks."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlgym.planning.packing import _cut
from mlgym.runs.records import Job
from support.runs import events, small, train


def jobs(seeds, configs):
    return [Job(f"{seed}-{config}", seed=seed) for seed in range(seeds) for config in range(configs)]


@settings(derandomize=True)
@given(st.integers(1, 9), st.integers(1, 70), st.integers(1, 16), st.integers(1, 128))
def test_every_job_is_in_one_stack_and_the_stacks_are_even(seeds, configs, workers, largest):
    given = jobs(seeds, configs)
    parts = _cut(given, workers, largest)
    sizes = [len(part) for part in parts]
    assert [job for part in parts for job in part] == given
    assert max(1, max(sizes) - 1) <= min(sizes) and max(sizes) <= largest
    assert len(parts) % workers == 0 or len(parts) == len(given)


def test_stacks_end_where_the_seed_does_if_that_costs_little():
    assert [len(part) for part in _cut(jobs(4, 64), 2, 61)] == [32] * 8
    assert [len(part) for part in _cut(jobs(32, 2), 2, 61)] == [32] * 2


@pytest.mark.parametrize(("limit", "threads"), [("1", 1), ("", 2)])
def test_a_large_lone_job_takes_the_free_cores_up_to_the_users_limit(tmp_path, monkeypatch, limit, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setattr("joblib.cpu_count", lambda only_physical_cores: 2)
    train(small(tmp_path, epochs=1, model={"use": "mlp", "hidden": [1500, 1500]}), tmp_path / "run")
    assert [stack["threads"] for stack in events(tmp_path / "run", "stack")] == [threads]
