import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import datastack as ds
from datastack import ArrayDataset, DatastackError


class Counted:
    """A user's dataset that counts how often it is read."""

    def __init__(self, rows):
        self.rows, self.reads = rows, 0

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        self.reads += 1
        return self.rows[index]


def numbered(n, start=0):
    return ArrayDataset(np.arange(start, start + n, dtype=np.float32)[:, None] * np.float32([1, -1]), np.arange(n) % 3)


def as_list(rows):
    return [(sample.tolist(), target.tolist()) for sample, target in rows]


def draw_source(draw):
    n, start = draw(st.integers(0, 9)), draw(st.integers(0, 500))
    rows = [([float(start + i), -float(start + i)], i % 3) for i in range(n)]
    return ds.wrap(list(numbered(n, start))) if draw(st.booleans()) else numbered(n, start), rows


def draw_view(draw, dataset, rows):
    """One more view, and what it should hold, worked out on a list."""
    n = len(rows)
    positions = st.lists(st.integers(-n, n - 1), max_size=12) if n else st.just([])
    match draw(
        st.sampled_from(["subset", "slice", "shuffle", "split", "join", "self", "filter", "label", "map", "ram"])
    ):
        case "subset":
            chosen = draw(positions)
            return ds.subset(dataset, chosen), [rows[i] for i in chosen]
        case "slice":
            cut = draw(st.slices(n))
            return dataset[cut], rows[cut]
        case "shuffle":
            order = np.random.default_rng(seed := draw(st.integers(0, 9))).permutation(n)
            return ds.shuffle(dataset, seed), [rows[i] for i in order]
        case "split":
            shares = {"a": 0.7, "b": 0.3}
            chosen = ds.split_indices(n, shares, 1, [label for _, label in rows])["a"]
            return ds.split(dataset, shares, 1, stratify=True)["a"], [rows[i] for i in chosen]
        case "join":
            other, more = draw_source(draw)
            return ds.join([other, dataset]), more + rows
        case "self":
            chosen = draw(positions)
            return ds.join([dataset, dataset[chosen]]), rows + [rows[i] for i in chosen]
        case "filter":
            wanted, keep = draw(st.sets(st.integers(0, 4))), draw(st.booleans())
            return ds.filter_labels(dataset, wanted, keep=keep), [row for row in rows if (row[1] in wanted) == keep]
        case "label":
            names = draw(st.dictionaries(st.integers(0, 4), st.integers(0, 4)))
            return ds.map_labels(dataset, names), [(x, names.get(y, y)) for x, y in rows]
        case "map":
            # In place, which must not reach the data below.
            mapped = ds.map_samples(dataset, lambda x: np.add(x, 1, out=x), batched=draw(st.booleans()))
            return mapped, [([value + 1 for value in x], y) for x, y in rows]
    return ds.in_memory(dataset), rows


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.data())
def test_any_stack_of_views_equals_a_list(data):
    dataset, rows = draw_source(data.draw)
    for _ in range(data.draw(st.integers(1, 7))):
        dataset, rows = draw_view(data.draw, dataset, rows)
    assert len(dataset) == len(rows)
    assert as_list(dataset) == rows
    assert as_list(dataset[i] for i in range(-len(rows), len(rows))) == rows * 2
    assert as_list(zip(*dataset.take(range(len(rows))[::-1]), strict=True)) == rows[::-1]
    assert ds.report(dataset).class_counts == Counter(label for _, label in rows)
    with pytest.raises(IndexError):
        dataset[len(rows)]
    if rows:
        plain = ArrayDataset(np.float32([x for x, _ in rows]), [y for _, y in rows])
        assert dataset.fingerprint() == plain.fingerprint()


def test_index_and_label_views_collapse_and_load_no_samples():
    items = Counted(list(numbered(30)))
    base = ds.wrap(items, labels=np.arange(30) % 3)
    view = ds.map_labels(ds.filter_labels(ds.shuffle(base, 0), [0, 1]), {0: 1, 1: 0})
    view = ds.one_hot_targets(ds.join(ds.split(view, {"a": 0.5, "b": 0.5}, stratify=True).values()))
    assert view.labels.shape == (20, 2)
    assert view.base is base
    assert items.reads == 0


@pytest.mark.parametrize("n", [0, 1, 2, 50])
def test_f29_split_shuffle_split_gives_lazy_disjoint_complete_views(n):
    items = Counted(list(numbered(n)))
    first = ds.split(ds.wrap(items, np.arange(n) % 3), {"rest": 0.8, "test": 0.2})
    parts = [first["test"], *ds.split(ds.shuffle(first["rest"], 1), {"train": 0.5, "val": 0.5}, stratify=True).values()]
    assert all(isinstance(part, ds.Dataset) for part in parts)
    assert items.reads == 0
    assert sorted(sample[0] for part in parts for sample, _ in part) == list(range(n))


def test_changing_a_result_or_an_index_array_changes_no_dataset():
    dataset, chosen = ds.one_hot_targets(numbered(4)), np.array([0, 1])
    view = ds.subset(dataset, chosen)
    before = dataset.fingerprint(), view.fingerprint()
    for array in (chosen, *dataset[1], *dataset.take([0, 1]), *next(iter(view)), np.asarray(dataset)):
        array[...] = 3
    assert (dataset.fingerprint(), view.fingerprint()) == before


def test_one_hot_targets():
    dataset = ArrayDataset(np.zeros(3), ["b", "a", "b"])
    assert ds.one_hot_targets(dataset).labels.tolist() == [[0, 1], [1, 0], [0, 1]]
    assert ds.one_hot_targets(dataset, ["c", "b", "a"]).labels.tolist() == [[0, 1, 0], [0, 0, 1], [0, 1, 0]]
    assert ds.one_hot_targets(numbered(2), 4).labels.tolist() == [[1, 0, 0, 0], [0, 1, 0, 0]]


def test_samples_of_differing_shapes_come_as_a_list():
    joined = ds.join([numbered(2), ds.wrap([(np.ones(3), 0), ({"text": "hi"}, 1)])])
    samples = joined.samples([3, 1, 2])
    assert [samples[0], samples[1].tolist(), samples[2].tolist()] == [{"text": "hi"}, [1, -1], [1, 1, 1]]
    assert ds.in_memory(joined)[3] == ({"text": "hi"}, 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ArrayDataset(np.zeros(3), [0, 1]), "3 samples"),
        (lambda: ds.subset(numbered(3), [3]), "no row 3"),
        (lambda: ds.subset(numbered(3), [0.5]), "whole numbers"),
        (lambda: ds.subset(numbered(3), [True, False]), "whole numbers"),
        (lambda: numbered(2).samples(np.array([True, False])), "whole numbers"),
        (lambda: ds.join([]), "no datasets"),
        (lambda: ds.join([numbered(1), ArrayDataset(np.zeros((1, 2)), ["a"])]), "0 and 'a'"),
        (lambda: ds.map_labels(numbered(3), {0: "zero"}), "mix text and numbers"),
        (lambda: ds.one_hot_targets(numbered(3), 2), r"\[2\]"),
        (lambda: ds.filter_labels(ds.one_hot_targets(numbered(3)), [0]), "one label per row"),
        (lambda: ds.map_samples(numbered(3), lambda x: x[:1], batched=True).samples([0, 1]), "2 samples into 1"),
        (lambda: ds.wrap(iter([])), "__len__"),
        (lambda: ds.wrap([1, 2]).labels, "not .sample, target."),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(DatastackError, match=message):
        mistake()


def test_fingerprint_sees_every_change_of_content():
    x, y = np.arange(12, dtype=np.float32).reshape(6, 2), np.arange(6)
    changed = x.copy()
    changed[5, 1] += 1
    texts = [np.array(pair, dtype=object) for pair in (["ab", "c"], ["a", "bc"])]
    variants = [(x, y), (changed, y), (x, y[::-1]), (x[::-1], y), (x[:, None], y), (x.view(np.int32), y)]
    variants += [(text, [0, 1]) for text in texts]
    assert len({ArrayDataset(*variant).fingerprint() for variant in variants}) == len(variants)
    narrow, wide = ArrayDataset(x[:1], ["a"]), ArrayDataset(x[:2], ["a", "long"])[:1]
    assert narrow.fingerprint() == wide.fingerprint()


@pytest.mark.parametrize("fortran_order", [False, True])
def test_a_memory_map_stays_off_the_heap(tmp_path, fortran_order):
    shape = (16_000, 1_000)
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, shape, fortran_order)
    x[:, 0] = np.arange(len(x))
    tracemalloc.start()
    try:
        dataset = ArrayDataset(x, np.zeros(len(x), int))
        view = ds.shuffle(dataset, 0)
        assert view.samples([0, 1])[:, 0].tolist() == view.indices[:2].tolist()
        dataset.fingerprint()
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()
    assert not view.in_memory
    assert ds.in_memory(view[:5]).in_memory


def test_in_memory_does_not_copy_arrays():
    dataset = numbered(3)
    assert ds.in_memory(dataset) is dataset
    assert ds.in_memory(ds.map_labels(dataset, {0: 5})).x is dataset.x


def test_torch_loads_views_and_its_datasets_can_be_wrapped():
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    x, y = torch.arange(20.0).reshape(10, 2), torch.arange(10) % 2
    view = ds.filter_labels(ds.wrap(TensorDataset(x, y)), [1])
    batches = list(DataLoader(view, batch_size=2))
    assert torch.equal(torch.cat([samples for samples, _ in batches]), x[1::2])
    assert torch.equal(torch.cat([targets for _, targets in batches]), y[1::2])
    _, names = next(iter(DataLoader(ds.map_labels(view, {1: "odd"}), batch_size=2, shuffle=True)))
    assert list(names) == ["odd", "odd"]


def test_scikit_learn_takes_a_view_as_its_x():
    from sklearn.datasets import load_iris
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import cross_val_score, train_test_split

    x, y = load_iris(return_X_y=True)
    view, kept = ds.filter_labels(ArrayDataset(x, y), [1, 2]), y > 0
    scores = cross_val_score(RidgeClassifier(), view, view.labels, error_score="raise")
    assert scores.tolist() == cross_val_score(RidgeClassifier(), x[kept], y[kept]).tolist()
    train, _ = train_test_split(view, random_state=0)
    assert np.array_equal(train, train_test_split(x[kept], random_state=0)[0])
