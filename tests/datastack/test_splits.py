import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datastack import DatastackError, fingerprint, split_indices
from datastack.distinct import distinct

quick = settings(max_examples=200, deadline=None, derandomize=True)
seeds = st.integers(0, 99)
class_sizes = st.lists(st.integers(1, 40), max_size=12)
THIRDS = {"train": 0.6, "val": 0.2, "test": 0.2}


@st.composite
def shares(draw):
    weights = [draw(st.integers(1, 20)), *draw(st.lists(st.integers(0, 20), max_size=3))]
    return {f"part{i}": weight / sum(weights) for i, weight in enumerate(weights)}


def assert_partition(parts, n):
    assert sorted(np.concatenate(list(parts.values()))) == list(range(n))
    assert all((np.diff(rows) > 0).all() for rows in parts.values())


@quick
@given(st.integers(0, 300), shares(), seeds)
def test_random_parts_have_their_share(n, shares, seed):
    parts = split_indices(n, shares, seed)
    assert_partition(parts, n)
    assert all(abs(len(parts[name]) - share * n) < 1 for name, share in shares.items())


@quick
@given(class_sizes, shares(), seeds)
def test_stratified_parts_have_their_share_of_each_class(sizes, shares, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    parts = split_indices(len(labels), shares, seed, labels)
    assert_partition(parts, len(labels))
    assert set(labels[parts["part0"]]) == set(labels)
    for name, share in shares.items():
        assert (abs(np.bincount(labels[parts[name]], minlength=len(sizes)) - share * np.array(sizes)) < 1).all()


def test_many_small_classes_do_not_skew_the_totals():
    parts = split_indices(3000, THIRDS, 0, np.arange(3000) // 3)
    assert [len(rows) for rows in parts.values()] == [1800, 600, 600]


@quick
@given(class_sizes, shares(), seeds, st.booleans())
def test_no_group_is_divided(sizes, shares, seed, stratified):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.random.default_rng(seed).integers(4, size=len(groups))
    parts = split_indices(len(groups), shares, seed, labels if stratified else None, groups.astype(str))
    assert_partition(parts, len(groups))
    assert sum(len(set(groups[rows])) for rows in parts.values()) == len(sizes)
    if stratified:
        assert set(labels[parts["part0"]]) == set(labels)
    elif len(sizes) >= len(shares):
        assert all(len(parts[name]) for name, share in shares.items() if share)


def test_groups_follow_the_shares_of_a_rare_class():
    rng = np.random.default_rng(0)
    groups = rng.integers(400, size=4000)
    labels = groups < 40
    for name, rows in split_indices(4000, THIRDS, 0, labels, groups).items():
        assert len(rows) / 4000 == pytest.approx(THIRDS[name], abs=0.01)
        assert labels[rows].sum() / labels.sum() == pytest.approx(THIRDS[name], abs=0.03)


@pytest.mark.parametrize("rule", [{}, {"stratify": np.arange(20) % 2}, {"groups": np.arange(20) // 2}])
def test_the_seed_decides_and_every_row_has_the_same_chance(rule):
    tests = [split_indices(20, THIRDS, seed, **rule)["test"] for seed in range(500)]
    assert np.array_equal(tests[7], split_indices(20, THIRDS, 7, **rule)["test"])
    assert np.bincount(np.concatenate(tests)) / 500 == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize(
    "bad", [{}, {"a": 0.8, "b": 0.1}, {"a": 1.5, "b": -0.5}, {"a": float("nan")}, {"a": 80, "b": 20}]
)
def test_shares_must_add_up_to_one(bad):
    with pytest.raises(DatastackError, match="add up to 1"):
        split_indices(10, bad, 0)


@pytest.mark.parametrize("values", [[], ["b", "it's", 'a "c"', "\n", ""], [3, 1, 2], [0.5, np.nan], [True], range(500)])
@pytest.mark.parametrize("rare", [0, 1])
def test_distinct_values_equal_numpys_even_where_a_sample_misses_one(values, rare):
    values = np.array(values)
    array = np.tile(values[rare:], 3000)
    array[1:2] = values[:1]
    for ours, numpys in zip(distinct(array), np.unique(array, return_inverse=True), strict=True):
        np.testing.assert_array_equal(ours, numpys, strict=True)
    if array.dtype.kind == "U":  # as stored run folders have it
        assert fingerprint(array) == fingerprint(repr(array.tolist()))
