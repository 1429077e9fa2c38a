import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits

from datastack import ArrayDataset, DatastackError, shuffle
from mlgym.core.data_spec import Column, DataSpec
from mlgym.core.errors import InputError
from mlgym.data.arrays import arrays, digits
from mlgym.data.description import describe
from mlgym.data.images import images
from mlgym.data.prepare import as_data, fingerprint
from mlgym.data.source import Data
from support.new_rows import read_inputs

X = np.arange(24, dtype=np.float32).reshape(12, 2)
Y = np.array([0, 1, 2] * 4)


def test_digits_are_scikit_learns():
    reference = load_digits()
    np.testing.assert_array_equal(digits().rows.x, reference.data)
    np.testing.assert_array_equal(digits(images=True).rows.x, reference.images[:, None])
    np.testing.assert_array_equal(digits().targets, reference.target)


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize(
    ("stored", "read"),
    [("float64", "float64"), ("uint8", "float32"), ("bool", "float32"), ("int32", "int32"), (">f4", "float32")],
)
def test_array_types(tmp_path, stored, read, mapped):
    np.savez(tmp_path / "a.npz", x=X.astype(stored), y=Y)
    np.save(tmp_path / "x.npy", X.astype(stored))
    np.save(tmp_path / "y.npy", Y)
    data = as_data(arrays(tmp_path if mapped else tmp_path / "a.npz"))
    assert data.rows.in_memory != mapped
    np.testing.assert_array_equal(data.rows.samples([3, 0]), X.astype(stored).astype(read)[[3, 0]], strict=True)


def test_arrays_with_a_test_split_groups_and_gaps(tmp_path):
    test = {"x_test": [[np.nan, 1.0]], "y_test": [2], "groups_test": [99]}
    np.savez(tmp_path / "a.npz", X_train=X, y_train=Y, groups_train=np.arange(12), **test)
    data = as_data(arrays(tmp_path / "a.npz"))
    assert (data.splits["test"].tolist(), data.groups[-1], data.classes) == ([12], 99, (0, 1, 2))
    assert data.columns == (Column("x0", None, True), Column("x1"))


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"x": X}, "no array 'y'"),
        ({"x": X, "y": Y, "x_test": X}, "no array 'y_test'"),
        ({"x": X, "y": Y.astype(object)}, "never loaded"),
        ({"x": X, "y": Y[:6]}, "12 samples"),
        ({"x": X, "y": np.where(Y == 2, np.nan, Y)}, "missing or infinite in 4 rows"),
        ({"x": X, "y": np.arange(12)}, "Set `task"),
        ({"x": X, "y": np.eye(3)[Y]}, "one-hot"),
        ({"x": np.where(X == 5, np.inf, X), "y": Y}, "position 2 holds inf"),
        ({"x": np.where(X == 5, np.nan, X)[:, None], "y": Y}, "position 2 holds nan"),
        ({"x": X, "y": Y, "groups": Y[:3]}, "groups have the shape"),
        ({"x": X, "y": Y * 0}, "nothing to learn"),
        ({"x": X[:, :0], "y": Y}, "nothing to learn from"),
        ({"x": X, "y": Y, "x_valid": X, "y_valid": Y}, "'x_valid' in a.npz would be ignored"),
        ({"x": X, "y": Y, "group": Y}, "'group' in a.npz would be ignored"),
        ({"x_train": X, "y_train": Y, "groups": Y}, "'groups' in a.npz would be ignored"),
        ({"x": X[:0], "y": Y[:0]}, "no rows"),
    ],
)
def test_bad_arrays(tmp_path, stored, message):
    np.savez(tmp_path / "a.npz", **stored)
    with pytest.raises((InputError, DatastackError), match=message):
        describe(as_data(arrays(tmp_path / "a.npz")))


def test_every_form_of_the_same_rows_is_the_same_data():
    tensors = torch.from_numpy(X), torch.from_numpy(Y)
    forms = [(X, Y), tensors, ArrayDataset(X, Y), torch.utils.data.TensorDataset(*tensors), (X, Y[:, None] * 1.0)]
    forms.append(Data(ArrayDataset(X, np.eye(3)[Y])))
    assert len({fingerprint(as_data(form)) for form in forms}) == 1
    assert isinstance(as_data(shuffle(ArrayDataset(X, Y), 0)).rows, ArrayDataset)
    with pytest.raises(InputError, match="not NoneType"):
        as_data(None)


def test_a_dict_names_splits_that_share_one_task():
    data = as_data({"train": (X, Y + 0.5), "test": (X[:2] + 100, np.array([1.0, 2.0]))})
    assert (data.task, data.splits["test"].tolist()) == ("regression", [12, 13])


def test_many_numbered_classes_are_classes_but_counts_are_in_doubt():
    x = np.zeros((1000, 1))
    assert len(as_data((x, np.arange(1000) % 100)).classes) == 100
    with pytest.raises(InputError, match="classes or quantities"):
        as_data((x, np.random.default_rng(0).geometric(0.1, 1000) - 1))


def test_samples_for_a_collator_stay_as_they_are():
    data = as_data(([[1], [2, 3]], [0, 1]))
    assert list(data.rows.samples([1])) == [[2, 3]]
    assert describe(data)[1]["shape"] is None


def test_positive():
    one_vs_rest = as_data((X, Y), "2")
    assert (one_vs_rest.classes, one_vs_rest.targets.tolist()) == (("rest", "2"), (Y == 2).tolist())
    described = describe(as_data((X, np.where(Y > 0, "ill", "well")), "ill"))[1]
    assert (described["positive"], described["positive_index"], described["base_rate"]) == ("ill", 0, 8 / 12)
    with pytest.raises(InputError, match="Did you mean 'well'"):
        as_data((X, np.where(Y > 0, "ill", "well")), "wel")


def test_the_fingerprint_covers_all_that_decides_a_result():
    data = as_data((X, Y % 2))
    changes = [{}, {"positive": 0}, {"known": (1, 0)}, {"task": "regression"}, {"groups": Y}, {"times": Y}]
    changes += [{"splits": {"test": Y[:1]}}, {"unseen": {"test": Y[:1]}}, {"columns": (Column("a"), Column("b"))}]
    assert len({fingerprint(replace(data, **change)) for change in changes}) == len(changes)


def test_the_description_restores_the_spec():
    data = replace(as_data((X, Y % 2)), columns=(Column("a", ("u", "v")), Column("b", None, True)))
    assert DataSpec.from_record(json.loads(json.dumps(describe(data)[1], allow_nan=False))) == data.spec((2,))


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def test_image_folders(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 4, 5, 3), dtype=np.uint8)
    for name, image in zip(["Test/dog/c.PNG", "train/cat/a.png", "train/dog/more/b.bmp"], pixels, strict=True):
        save(tmp_path / name, image)
    (tmp_path / "train/cat/._a.png").write_bytes(b"what macOS leaves behind")
    data = as_data(images(tmp_path))
    expected = pixels.transpose(0, 3, 1, 2) / np.float32(255)
    np.testing.assert_array_equal(np.asarray(data.rows), expected, strict=True)
    assert (data.rows.labels.tolist(), data.rows.in_memory) == (["dog", "cat", "dog"], False)
    assert {name: rows.tolist() for name, rows in data.splits.items()} == {"test": [0], "train": [1, 2]}
    np.testing.assert_array_equal(read_inputs(tmp_path / "train", describe(data)[1], None), expected[1:])

    before = fingerprint(data)
    save(tmp_path / "train/cat/a.png", pixels[0, :2])
    assert fingerprint(data) != before
    with pytest.raises(DatastackError, match="Set `size`"):
        images(tmp_path)
    assert images(tmp_path, size=[2, 3], channels=1, in_memory=True).rows.x.shape == (3, 1, 2, 3)
    (tmp_path / "train/cat/a.png").write_bytes(b"no image")
    with pytest.raises(DatastackError, match=r"a\.png cannot be read"):
        images(tmp_path)


def test_train_may_be_a_class(tmp_path):
    for name in ("bus", "train"):
        save(tmp_path / name / "a.png", np.zeros((2, 2), np.uint8))
    assert images(tmp_path).classes == ("bus", "train")
    (tmp_path / "bus").rename(tmp_path / "test")
    with pytest.raises(DatastackError, match="one folder of images for each class"):
        images(tmp_path)


def test_deep_and_turned_images(tmp_path):
    save(tmp_path / "a/deep.png", np.full((4, 2), 13107, dtype=np.uint16))
    exif = Image.Exif()
    exif[274] = 6  # shown turned by a quarter, clockwise
    save(tmp_path / "b/turned.jpg", np.uint8([[0] * 4, [255] * 4]), exif=exif, quality=100)
    np.testing.assert_allclose(np.asarray(images(tmp_path).rows), [[[[0.2, 0.2]] * 4], [[[1, 0]] * 4]], atol=0.02)
