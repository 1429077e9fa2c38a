import gzip
import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from datastack import DatastackError, MemoryStorage
from mlgym import InputError
from mlgym_datasets.embeddings import Glove, SentenceTransformer
from support.flaky import Reply, serve
from support.outside import require, shared_data

VECTORS = "cat 1 0\ndog 0 1\n"


def glove_of(path, text, storage=None, **settings):
    path.write_bytes(text.encode())
    return Glove(storage or MemoryStorage(), path=path, **settings)


def test_glove_is_the_mean_of_the_known_words(glove):
    with gzip.open(shared_data("glove") / "glove.6B.50d.top100k.txt.gz", "rt", encoding="utf-8") as file:
        table = {word: values for word, *values in map(str.split, file.readlines(5_000_000))}
    words = ["the", "cat", "does", "n't", "eat", "it", "'s", "1.5", "the"]
    vectors = glove(["The CAT doesn’t eat; it's 1.5 qzxqzx, the...", "qzxqzx"])
    assert vectors.dtype == np.float32
    assert vectors[0] == pytest.approx(np.array([table[word] for word in words], float).mean(0), abs=1e-6)
    assert not vectors[1].any()
    assert glove([]).shape == (0, 50)


def test_f27_vectors_are_cached_by_the_content_of_texts_and_model(tmp_path, monkeypatch):
    storage = MemoryStorage()
    assert glove_of(tmp_path / "v.txt", VECTORS, storage)(["cat", "dog"]).tolist() == [[1, 0], [0, 1]]
    assert glove_of(tmp_path / "v.txt", VECTORS, storage)(["cat dog"]).tolist() == [[0.5, 0.5]]
    assert glove_of(tmp_path / "v.txt", "cat 3 0\ndog 0 1\n", storage)(["cat dog"]).tolist() == [[1.5, 0.5]]
    monkeypatch.setattr(Glove, "_compute", None)
    assert glove_of(tmp_path / "v.txt", VECTORS, storage)(["cat dog"]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    "text", ["\ufeffcat 1 0\r\n\r\ndog 0 1", "2 2\ncat 1 0 \ndog 0 1 \n", 'cat 1 0\n. . . 5 5\n# 5 5\n" 5 5\ndog 0 1\n']
)
def test_vector_files_as_they_are_published(tmp_path, text):
    assert glove_of(tmp_path / "v.txt", text)(["cat", "dog"]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("text", ["", "cat 1 0\ndog 0\n", "cat 1 0\ndog\n", "some notes\n", "cat,1,0\n"])
def test_other_files_are_refused(tmp_path, text):
    with pytest.raises(DatastackError, match=r"v\.txt does not hold a word and its numbers"):
        glove_of(tmp_path / "v.txt", text)(["cat"])


def test_wrong_dimensions_and_foreign_text_are_pointed_out(tmp_path):
    with pytest.raises(InputError, match="2 dimensions, not 50"):
        glove_of(tmp_path / "v.txt", VECTORS, dimensions=50)(["cat"])
    with pytest.raises(InputError, match="not 64"):
        Glove(MemoryStorage(), 64)
    with pytest.warns(UserWarning, match="2 of 3"):
        glove_of(tmp_path / "v.txt", VECTORS)(["Katze", "Hund", "cat"])


def test_the_node_is_plain_data(tmp_path):
    assert Glove(MemoryStorage()).node == {"use": "embedding/glove", "dimensions": 100}
    node = glove_of(tmp_path / "v.txt", VECTORS).node
    assert json.loads(json.dumps(node)) == {"use": "embedding/glove", "path": str(tmp_path / "v.txt")}


def test_sentence_transformer(monkeypatch):
    require(find_spec("sentence_transformers"), "sentence-transformers is not installed")
    monkeypatch.delenv("DATASTACK_OFFLINE")
    storage, texts = MemoryStorage(), ["A man plays the guitar.", "Someone makes music.", "Interest rates fell."]
    try:
        embedding = SentenceTransformer(storage, "all-MiniLM-L6-v2")
    except InputError as error:
        require(False, str(error))
    vectors = embedding(texts)
    assert (vectors.shape, vectors.dtype) == ((3, 384), np.float32)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2
    short = SentenceTransformer(storage, max_tokens=5)
    assert short(texts)[0] == pytest.approx(embedding(["A man plays"])[0], abs=1e-5)
    assert (short.node["max_tokens"], "max_tokens" in embedding.node) == (5, False)
    monkeypatch.setattr(SentenceTransformer, "_compute", None)
    again = SentenceTransformer(storage, embedding.node["model"], embedding.node["revision"])
    assert np.array_equal(again(texts), vectors)


def test_offline_the_hub_is_not_contacted(monkeypatch):
    require(find_spec("sentence_transformers"), "sentence-transformers is not installed")
    with monkeypatch.context() as online:
        online.delenv("DATASTACK_OFFLINE")
        try:
            SentenceTransformer(MemoryStorage())(["fills the cache"])
        except InputError as error:
            require(False, str(error))
    script = """
from datastack import MemoryStorage
from mlgym_datasets.embeddings import SentenceTransformer
print(SentenceTransformer(MemoryStorage())(["A text."]).shape)
SentenceTransformer(MemoryStorage(), "never/downloaded")"""
    requests = []
    with serve(lambda request: requests.append(request.path) or Reply(404, {})) as hub:
        environment = os.environ | {"HF_ENDPOINT": f"http://{hub}"}
        result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.stdout.strip() == "(1, 384)", result.stderr
    assert "never/downloaded is not in the Hugging Face cache, and DATASTACK_OFFLINE" in result.stderr
    assert requests == []


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match="pip install sentence-transformers"):
        SentenceTransformer(MemoryStorage())
