"""Release 0.1.0 prepared `prepared-format-1/storage` from the files beside it. It must be found and read as it is."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from datastack import DatasetFactory, Resource, open_storage
from mlgym_datasets.embeddings import Glove

FIXTURE = Path(__file__).parent / "prepared-format-1"


@pytest.fixture
def storage(tmp_path, monkeypatch):
    monkeypatch.setenv("DATASTACK_MIRROR", str(FIXTURE / "mirror"))
    storage = open_storage(shutil.copytree(FIXTURE / "storage", tmp_path / "storage"))
    monkeypatch.setattr(storage, "put", lambda key, data: pytest.fail(f"{key} was prepared again"))
    return storage


def test_a_prepared_dataset_opens_whole(storage):
    prepared = DatasetFactory("notes", [Resource("notes.csv")], preprocess=None, version=1).load(storage)
    texts, lengths = prepared.parts["texts"], prepared.parts["lengths"]
    assert (texts.x.tolist(), texts.labels.tolist()) == (["a cat", "naïve dog", ""], ["pet", "pet", "none"])
    assert (lengths.x.tolist(), lengths.x.dtype, lengths.labels.tolist()) == ([[5], [9], [0]], np.float32, [0, 1, 2])
    assert prepared.info == {"columns": ["length"]}


def test_word_vectors_and_embedded_texts_are_reused(storage):
    glove = Glove(storage, path=FIXTURE / "mirror" / "vectors.txt")
    assert glove(["a cat", "cat dog"]).tolist() == [[1, 0], [0.5, 0.5]]
    words = glove.factory.load(storage).parts["words"]
    assert (words.labels.tolist(), words.x.tolist()) == (["cat", "dog"], [[1, 0], [0, 1]])
