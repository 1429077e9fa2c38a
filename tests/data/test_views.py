from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datastack import ArrayDataset
from mlgym.core.data_spec import Column
from mlgym.core.errors import InputError
from mlgym.core.task import UNKNOWN
from mlgym.data import views
from mlgym.data.description import describe
from mlgym.data.open_set import open_set
from mlgym.data.prepare import as_data
from mlgym.data.source import Data


def numbered(rows=60, start=0, **fields):
    """Each sample is its own number, from which its label follows."""
    numbers = np.arange(start, start + rows)
    return Data(ArrayDataset(numbers[:, None].astype(np.float32), numbers % 5), **fields)


def numbers(data, rows=slice(None)):
    return np.asarray(data.rows)[rows, 0].astype(int)


STEPS = {
    "shuffle": lambda data, seed: views.shuffle(data, seed),
    "subset": lambda data, seed: views.subset(data, share=0.8, seed=seed),
    "filter": lambda data, seed: views.filter_classes(data, list(data.classes[:3])),
}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 9)), max_size=5))
def test_labels_groups_times_and_splits_stay_with_their_rows(steps):
    rows = np.arange(60)
    data = numbered(groups=rows // 2, times=rows * 10.0, splits={"train": rows[:40], "test": rows[40:]})
    for name, seed in steps:
        data = as_data(STEPS[name](data, seed))
    kept = numbers(data)
    assert len(set(kept)) == len(kept)
    np.testing.assert_array_equal([data.rows.labels, data.groups, data.times], [kept % 5, kept // 2, kept * 10])
    assert set(numbers(data, data.splits.get("test", []))) == {number for number in kept if number >= 40}


def test_f29_parts_are_disjoint_complete_and_stratified_or_by_group():
    shares = {"train": 0.75, "test": 0.25}
    data = views.split(numbered(), shares)
    assert sorted([*numbers(data["train"]), *numbers(views.part(data, "test"))]) == list(range(60))
    assert np.bincount(data["test"].targets).tolist() == [3] * 5
    grouped = views.split(numbered(groups=np.arange(60) // 3), shares)
    assert not set(grouped["train"].groups) & set(grouped["test"].groups)
    with pytest.raises(InputError, match="Did you mean 'test'"):
        data["tset"]


def test_subset_filter_and_relabel():
    assert np.bincount(views.subset(numbered(), rows=10).targets).tolist() == [2] * 5
    assert numbers(views.subset(numbered(), rows=3, by="order")).tolist() == [0, 1, 2]
    assert views.filter_classes(numbered(), without=["0", 4]).classes == (1, 2, 3)
    assert views.relabel(numbered(5), {0: 1, 1: 0}).rows.labels.tolist() == [1, 0, 2, 3, 4]
    assert views.relabel(numbered(3), {1: "one"}, to="other").rows.labels.tolist() == ["other", "one", "other"]


def test_scored_splits_may_share_rows_which_are_held_once():
    inliers = as_data(views.split(views.relabel(numbered(), to="in"), {"train": 0.5, "val": 0.25, "test": 0.25}))
    outliers = as_data(views.relabel(numbered(10, 100), to="out"))
    parts = {name: as_data(inliers[name]) for name in inliers.splits}
    data = as_data(views.splits(parts | {"far": as_data(views.join([parts["test"], outliers]))}))
    assert (len(data.rows), data.classes) == (70, ("in", "out"))
    assert set(numbers(data, data.splits["far"])) == {*numbers(parts["test"]), *range(100, 110)}


@pytest.mark.parametrize(("one", "other"), [("train", "val"), ("train", "far"), ("val", "test")])
def test_a_row_that_reaches_two_splits_is_refused(one, other):
    first = as_data(views.shuffle(views.subset(numbered(), rows=31)))
    second = as_data(views.relabel(views.subset(numbered(), rows=30, seed=1), {0: 1}))
    with pytest.raises(InputError, match=f"rows are in both '{one}' and '{other}'"):
        views.splits({one: first, other: second})
    with pytest.raises(InputError, match="several sources"):
        views.join([first, second])


def test_rows_are_traced_through_a_positive_class():
    with pytest.raises(InputError, match="60 rows are in both"):
        views.splits({"train": as_data(numbered(), positive=3), "val": numbered()})


def test_rows_with_times_are_not_split_at_random_by_default():
    source, shares = numbered(times=np.arange(60)), {"train": 0.5, "test": 0.5}
    with pytest.raises(InputError, match="has times"):
        views.split(source, shares)
    assert len(views.split(source, shares, by="random").splits["test"]) == 30


def test_a_positive_class_lasts_only_while_it_means_the_same():
    pair = as_data(views.filter_classes(numbered(), [0, 1]), positive=0)
    assert as_data(views.relabel(pair, {0: "ill"}, to="well")).positive == "ill"
    assert views.relabel(pair, to="all").positive is None
    assert views.relabel(as_data(views.filter_classes(pair, [1])), to="well").positive is None
    assert as_data(views.join([pair, numbered(10, 100)])).classes == (0, 1, 2, 3, 4)
    others = [as_data(views.filter_classes(numbered(10, 100), labels), positive=1) for labels in ([1, 2], [0, 1])]
    assert as_data(views.join([pair, others[0]])).classes == (0, 1, 2)
    with pytest.raises(InputError, match="different positive classes"):
        views.join([pair, others[1]])


def test_a_group_that_reaches_two_splits_is_refused():
    dealt = views.split(numbered(groups=np.arange(60) // 6), {"train": 0.5, "test": 0.5}, by="random")
    with pytest.raises(InputError, match="groups, such as"):
        views.splits({"train": dealt["train"], "test": dealt["test"]})


def test_join_reconciles_columns_and_categories():
    one = Data(ArrayDataset(np.float32([[0, 5], [1, 6]]), [0, 1]), columns=(Column("c", ("b", "d")), Column("n")))
    two = Data(ArrayDataset(np.float32([[7, 0], [8, 1]]), [0, 1]), columns=(Column("n"), Column("c", ("a", "d"))))
    data = as_data(views.join([one, two]))
    assert data.columns == (Column("c", ("a", "b", "d")), Column("n"))
    assert data.rows.x.tolist() == [[1, 5], [2, 6], [0, 7], [2, 8]]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Data(ArrayDataset(np.zeros((2, 3)), [0, 1])), "shapes"),
        (Data(ArrayDataset(np.zeros((2, 1), int), [0, 1])), "types"),
        (numbered(2, 100, task="regression"), "regression"),
        (numbered(2, 100, groups=np.arange(2)), "have groups"),
        (numbered(2, 100, columns=(Column("c", ("a",)),)), "categories"),
        (numbered(2, 100, reader={"embedding": {"use": "b"}}), "one embedding"),
    ],
)
def test_join_refuses_unlike_data(other, message):
    with pytest.raises(InputError, match=message):
        views.join([numbered(reader={"embedding": {"use": "a"}}), other])


def test_one_vs_rest_open_set():
    rows = np.arange(60)
    source = numbered(splits={"train": rows[:40], "test": rows[40:]}, groups=rows // 2, times=rows * 1.0)
    data = as_data(open_set(source, [1, 2], rest=[0], outliers=[4], shift={"far": numbered(10, 100)}))
    kept = numbers(data)
    assert kept.tolist() == [*rows[rows % 5 != 3], *range(100, 110)]
    assert data.targets.tolist() == [int(number < 100 and number % 5 in (1, 2)) for number in kept]
    assert {name: kept[part].tolist() for name, part in (data.splits | data.unseen).items()} == {
        "train": [number for number in range(40) if number % 5 < 3],
        "test": [number for number in range(40, 60) if number % 5 < 3],
        "outliers": list(range(4, 60, 5)),
        "far": list(range(100, 110)),
    }
    described = describe(data)[1]
    assert (described["classes"], described["positive"], described["base_rate"]) == (
        ["rest", "inlier"],
        "inlier",
        2 / 3,
    )


@pytest.mark.parametrize("kind", [int, str])
def test_a_shifted_label_is_never_taken_for_a_known_class(kind):
    source = numbered()
    source = replace(source, rows=ArrayDataset(source.rows.x, source.rows.labels.astype(kind)))
    data = as_data(open_set(source, [2, 0], outliers=[4], shift={"far": numbered(10, 100)}, multi_class=True))
    assert (data.classes, data.spec((1,)).positive) == ((kind(0), kind(2)), None)
    assert data.targets.tolist() == [{0: 0, 2: 1}.get(n % 5, UNKNOWN) if n < 100 else UNKNOWN for n in numbers(data)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rest": [0], "outliers": [0]}, "both `rest` and `outliers`"),
        ({"rest": [7]}, "`rest` names '7'"),
        ({}, "something to tell"),
        ({"rest": [0], "multi_class": True}, "two classes"),
        ({"shift": {"test": numbered(5, 100)}}, "another split"),
        ({"shift": {"same": numbered()}}, "12 rows of the shift 'same'"),
    ],
)
def test_bad_open_sets(options, message):
    with pytest.raises(InputError, match=message):
        open_set(numbered(), [1], **options)
