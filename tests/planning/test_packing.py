"""How jobs are cut into stacks."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlgym.backends.backend import TrialStep
from mlgym.planning.packing import _cut
from mlgym.planning.stack_policy import _room_on_cpu
from mlgym.runs.records import Job
from support.runs import blobs, events, small, stack_sizes, sweep, train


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


@pytest.mark.parametrize(("megabytes", "members"), [(1, 32), (4, 8), (6, 8), (12, 8), (24, 4), (49, 1)])
def test_a_cpu_stack_fits_the_cache_or_has_eight_members_up_to_a_limit(megabytes, members):
    trial = TrialStep(memory=megabytes << 20)
    assert _room_on_cpu(trial) // trial.memory == members


@pytest.mark.parametrize(
    ("model", "shape", "rows", "sizes"),
    [
        ({"use": "mlp", "hidden": [500, 500]}, None, 16, [2]),
        ({"use": "mlp", "hidden": [520, 520]}, None, 16, [1, 1]),
        ({"use": "mlp", "hidden": [500, 500]}, None, 256, [1, 1]),
        ({"use": "conv_net", "channels": [8], "hidden": [4]}, (1, 6, 6), 16, [2]),
        ({"use": "conv_net", "channels": [8], "hidden": [4]}, (1, 24, 24), 16, [1, 1]),
    ],
    ids=["wide", "too_many_weights", "too_long_a_step", "tiny_images", "larger_images"],
)
def test_what_is_no_faster_in_a_cpu_stack_trains_alone(tmp_path, model, shape, rows, sizes):
    data = blobs(tmp_path, rows=450, shape=shape)
    config = small(tmp_path, data=data, model=model, batch_size=rows, epochs=1, seed=sweep(0, 1))
    results = train(config, tmp_path / "run")
    assert stack_sizes(results) == sizes
    reasons = {stack["reason"] for stack in results.state.stacks.values()}
    assert reasons == {None if sizes == [2] else "a model of this size is no faster in a stack"}


@pytest.mark.parametrize(("limit", "threads"), [("1", 1), ("", 2)])
def test_a_large_lone_job_takes_the_free_cores_up_to_the_users_limit(tmp_path, monkeypatch, limit, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setattr("joblib.cpu_count", lambda only_physical_cores: 2)
    train(small(tmp_path, epochs=1, model={"use": "mlp", "hidden": [1500, 1500]}), tmp_path / "run")
    assert [stack["threads"] for stack in events(tmp_path / "run", "stack")] == [threads]
