"""The loaders on the real files. Expected counts are the thesis's Table 3.1, or the datasets' own."""

import csv
import gzip
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

from datastack import DatastackError, MemoryStorage, Resource, open_storage
from mlgym_datasets import corpora, images, tabular, texts, toys
from support.minio import bucket, minio_server  # noqa: F401
from support.outside import require, shared_data


def counts(data, part):
    return Counter(data.rows.labels[data.splits[part]].tolist())


def table_3_1(data):
    assert data.positive == "minority"
    return {part: (counts(data, part)["majority"], counts(data, part)["minority"]) for part in data.splits}


def linear_accuracy(data, rows=12_000):
    """Far above chance only if samples and labels still belong together."""
    x, y = data.rows.take(data.splits["train"][:rows])
    test_x, test_y = data.rows.take(data.splits["test"])
    return RidgeClassifier().fit(x.reshape(len(x), -1), y).score(test_x.reshape(len(test_x), -1), test_y)


@pytest.mark.parametrize(
    ("load", "mean", "deviation"), [(images.mnist, 0.1307, 0.3081), (images.fashion_mnist, 0.2860, 0.3530)]
)
def test_mnist_and_fashion_mnist(storage, load, mean, deviation):
    shared_data("mnist")
    require(Path("/usr/share/datasets/fashion-mnist").is_dir(), "install Debian's dataset-fashion-mnist")
    data = load(storage)
    x = data.rows.x
    assert (x.shape, x.dtype, x.min(), x.max()) == ((70_000, 1, 28, 28), np.float32, 0, 1)
    assert data.classes == tuple(range(10))
    assert np.array_equal(data.splits["test"], np.arange(60_000, 70_000))
    assert (x[:60_000].mean(), x[:60_000].std()) == pytest.approx((mean, deviation), abs=1e-4)
    assert linear_accuracy(data, 5000) > 0.75


def test_emnist_letters_stand_upright_and_a_partial_copy_is_pointed_out(storage):
    shared_data("emnist_letters")
    with pytest.warns(UserWarning, match="14,800 of 20,800"):
        data = images.emnist_letters(storage)
    assert counts(data, "test") == dict.fromkeys("abcdefghijklmnopqr", 800) | {"s": 400}
    ink = data.rows.x[data.rows.labels == "l"].mean((0, 1))
    assert ink[:, 14].sum() > 2 * ink[14].sum()


def test_emnist_letters_from_an_archive_in_the_official_layout(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "gzip.zip", "w") as archive:
        for part, label in (("train", 26), ("test", 1)):
            pixels = b"\0\0\x08\x03" + np.array([1, 28, 28], ">u4").tobytes() + bytes(784)
            archive.writestr(f"gzip/emnist-letters-{part}-images-idx3-ubyte.gz", gzip.compress(pixels))
            archive.writestr(
                f"gzip/emnist-letters-{part}-labels-idx1-ubyte.gz", gzip.compress(b"\0\0\x08\x01\0\0\0\x01%c" % label)
            )
    monkeypatch.setattr(images, "_EMNIST_ARCHIVE", Resource.from_path(tmp_path / "gzip.zip"))
    monkeypatch.delenv("DATASTACK_MIRROR")
    with pytest.warns(UserWarning):
        data = images.emnist_letters(MemoryStorage(), "all")
    assert (counts(data, "train"), counts(data, "test")) == ({"z": 1}, {"a": 1})


def test_atis(storage, glove):
    shared_data("atis")
    data = texts.atis(storage, glove)
    assert len(data.classes) == 17
    assert {"flight", "flight#airfare", "ground_service"} < set(data.classes)
    query = "i want a flight from memphis to seattle that arrives no later than 3 pm"
    assert np.array_equal(data.rows.x[data.splits["val"][1]], glove([query])[0])
    assert data.reader == {"kind": "text", "embedding": glove.node}
    expected = {"train": (3173, 1101), "val": (423, 149), "test": (424, 162)}
    assert table_3_1(texts.atis(storage, glove, "imbalanced")) == expected


def test_reuters(storage, glove):
    shared_data("reuters")
    data = texts.reuters(storage, glove)
    assert [len(rows) for rows in data.splits.values()] == [6578, 2583]
    assert linear_accuracy(data) > 0.7
    stories = corpora.REUTERS.load(storage).parts["train"].x
    assert " ".join(stories[0].split()).startswith("BAHIA COCOA REVIEW Showers continued")
    assert not any(mark in story for story in stories for mark in ("&lt;", "&#", "<BODY>", "</"))
    # The thesis has 3,613 + 1,609 = 5,222, from an edition with one story fewer.
    assert table_3_1(texts.reuters(storage, glove, "imbalanced")) == {"train": (5223, 25 + 12), "test": (2051, 12)}


def test_newsgroups(storage, glove):
    shared_data("newsgroups")
    data = texts.newsgroups(storage, glove)
    assert [len(rows) for rows in data.splits.values()] == [11_314, 7532]
    assert len(data.classes) == 20
    assert "sci.space" in data.classes
    assert linear_accuracy(data) > 0.45


def test_trec(storage, glove):
    shared_data("trec")
    data = texts.trec(storage, glove)
    assert counts(data, "train") == {"ABBR": 86, "DESC": 1162, "ENTY": 1250, "HUM": 1223, "LOC": 835, "NUM": 896}
    assert len(data.splits["test"]) == 500
    assert len(texts.trec(storage, glove, fine=True).classes) == 50


def test_text_needs_100_glove_dimensions_by_default(storage, tmp_path, monkeypatch):
    (tmp_path / "trec").symlink_to(shared_data("trec"))
    monkeypatch.setenv("DATASTACK_MIRROR", str(tmp_path))
    with pytest.raises(DatastackError, match=rf"glove\.6B\.zip.* in {tmp_path}/glove"):
        texts.trec(storage)
    (tmp_path / "glove").mkdir()
    (tmp_path / "glove" / "glove.6B.100d.txt").symlink_to(shared_data("glove") / "glove.6B.100d.top2604.txt")
    with pytest.raises(DatastackError, match=r"glove\.6B\.100d\.txt is damaged or is another file"):
        texts.trec(storage)


@pytest.mark.parametrize("scheme", ["s3", "minio"])
def test_data_prepared_into_minio_needs_no_raw_files(storage, bucket, scheme, monkeypatch):  # noqa: F811
    shared_data("nsl_kdd")
    expected = tabular.nsl_kdd(storage)
    tabular.nsl_kdd(open_storage(bucket.url(scheme)))
    monkeypatch.delenv("DATASTACK_MIRROR")
    data = tabular.nsl_kdd(open_storage(bucket.url(scheme)))
    assert (data.rows.fingerprint(), data.columns) == (expected.rows.fingerprint(), expected.columns)


def test_nsl_kdd_is_sought_in_a_copy_since_its_home_has_withdrawn_it(monkeypatch):
    monkeypatch.delenv("DATASTACK_MIRROR")
    with pytest.raises(DatastackError, match=r"Get it from https://github\.com/defcom17/NSL_KDD"):
        tabular.nsl_kdd(MemoryStorage())
    for resource, ending in zip(tabular.NSL_KDD.resources, ["/KDDTrain%2B.txt", "/KDDTest%2B.txt"], strict=True):
        assert resource.checksum and resource.urls[0].endswith(ending)


def test_nsl_kdd_holds_the_files_values(storage):
    folder = shared_data("nsl_kdd")
    data = tabular.nsl_kdd(storage)
    names = [line.partition(":")[0] for line in (folder / "kddcup.names").read_text().splitlines()[1:]]
    assert [column.name for column in data.columns] == names
    assert all(list(column.categories) == sorted(column.categories) for column in data.columns[1:4])
    for part, file in (("train", "KDDTrain+.txt"), ("test", "KDDTest+.txt")):
        lines = (folder / file).read_text().splitlines()
        for row, line in zip(data.splits[part][::500], lines[::500], strict=True):
            (x, label), cells = data.rows[row], line.split(",")
            assert label == cells[41]
            for column, value, cell in zip(data.columns, x, cells[:41], strict=True):
                assert column.categories[int(value)] == cell if column.categories else value == np.float32(cell)


@pytest.mark.parametrize(
    ("grouping", "train_attacks", "test_attacks"),
    [
        ("outlier_imbalanced", 745 + 302, 2236),
        ("outlier_balanced", 41_059 + 17_571, 9083),
        ("novelty_imbalanced", 745 + 302, 716),
        ("novelty_balanced", 41_059 + 17_571, 3750),
    ],
)
def test_nsl_kdd_groupings(storage, grouping, train_attacks, test_attacks):
    shared_data("nsl_kdd")
    expected = {"train": (47_122 + 20_221, train_attacks), "test": (9711, test_attacks)}
    assert table_3_1(tabular.nsl_kdd(storage, grouping)) == expected


def test_nsl_kdd_one_hot_has_the_126_inputs_of_the_training_file(storage):
    table = pd.read_csv(shared_data("nsl_kdd") / "KDDTrain+.txt", header=None, usecols=range(41))
    expected = pd.get_dummies(table, columns=[1, 2, 3, 6, 11, 20, 21]).to_numpy(np.float32)
    data = tabular.nsl_kdd(storage, one_hot=True)
    assert expected.shape[1] == len(data.columns) == 126
    assert np.array_equal(data.rows.x[: len(table)], expected)


def test_arrhythmia(storage):
    table = pd.read_csv(shared_data("arrhythmia") / "arrhythmia.data", header=None, na_values="?")
    data = tabular.arrhythmia(storage)
    np.testing.assert_array_equal(data.rows.x, table.iloc[:, :-1].to_numpy(np.float32))
    assert data.rows.labels.tolist() == table[279].tolist()
    assert np.isnan(data.rows.x).sum() == 408
    missing = [column.name for column in data.columns if column.has_missing]
    assert missing == ["t_angle", "p_angle", "qrst_angle", "j_angle", "heart_rate"]
    # The authors' eight minority classes have 66 rows, where their table has 61.
    assert Counter(tabular.arrhythmia(storage, "imbalanced").rows.labels) == {"majority": 122 + 62 + 61, "minority": 66}


@pytest.fixture
def jigsaw_files():
    return {part: shared_data("jigsaw") / f"{name}_sample.csv" for part, name in (("train", "train"), ("test", "val"))}


def test_jigsaw(storage, glove, jigsaw_files):
    train, test = (pd.read_csv(path) for path in jigsaw_files.values())
    flags, test_flags = (table[list(corpora.TOXIC_KINDS)].sum(axis=1) for table in (train, test))
    data = texts.jigsaw(storage, glove, **jigsaw_files)
    assert (data.rows.labels == "toxic").tolist() == [*(flags > 0), *(test_flags > 0)]
    assert np.array_equal(data.rows.x[-1], glove([test.comment_text.iloc[-1]])[0])
    insults = texts.jigsaw(storage, glove, "insult", **jigsaw_files)
    assert counts(insults, "train") == {"non_toxic": sum(flags == 0), "toxic": sum((flags == 1) & (train.toxic == 1))}
    assert counts(insults, "test") == {"non_toxic": sum(test_flags == 0), "toxic": 42}
    pooled = texts.jigsaw(storage, glove, "insult", **jigsaw_files, test_on_unused=True)
    assert counts(pooled, "train") == counts(insults, "train")
    assert counts(pooled, "test") == {"non_toxic": sum(test_flags == 0), "toxic": 42 + train.insult.sum()}
    mild = [texts.jigsaw(storage, glove, "toxic_only", **jigsaw_files, test_on_unused=flag) for flag in (False, True)]
    assert mild[0].rows.fingerprint() == mild[1].rows.fingerprint()


def test_jigsaw_in_the_competitions_layout_drops_unscored_rows(storage, glove, jigsaw_files, tmp_path, monkeypatch):
    monkeypatch.setenv("DATASTACK_MIRROR", str(tmp_path))
    with pytest.raises(DatastackError, match=f"train.csv.*Kaggle.*{tmp_path}/jigsaw"):
        texts.jigsaw(storage, glove)
    (folder := tmp_path / "jigsaw").mkdir()
    (folder / "train.csv").symlink_to(jigsaw_files["train"])
    test = pd.read_csv(jigsaw_files["test"], dtype={"id": str})
    test.loc[900:, list(corpora.TOXIC_KINDS)] = -1
    test[["id", "comment_text"]].to_csv(folder / "test.csv", index=False, quoting=csv.QUOTE_ALL)
    test.drop(columns="comment_text")[::-1].to_csv(folder / "test_labels.csv", index=False)
    expected = texts.jigsaw(storage, glove, **jigsaw_files).rows[:1900]
    assert texts.jigsaw(storage, glove).rows.fingerprint() == expected.fingerprint()
    with pytest.raises(DatastackError, match="'toxic' is missing"):
        texts.jigsaw(storage, glove, train=folder / "test.csv")


@pytest.mark.parametrize("make", [toys.half_moons, toys.xor_circles, toys.bounding_gaussians])
def test_toy_sets_are_seeded_and_separable_but_not_by_a_line(make):
    train, test = make().rows, make(seed=1).rows
    assert (train.x.shape, train.x.dtype) == ((2000, 2), np.float32)
    assert make().rows.fingerprint() == train.fingerprint() != test.fingerprint()
    assert KNeighborsClassifier().fit(train, train.labels).score(test, test.labels) > 0.98
    assert RidgeClassifier().fit(train, train.labels).score(test, test.labels) < 0.92
    assert Counter(make(rows=10, outliers=3).rows.labels.tolist()) == {0: 5, 1: 5, 2: 3}
