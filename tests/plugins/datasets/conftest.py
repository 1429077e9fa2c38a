import pytest

from datastack import open_storage
from mlgym_datasets.embeddings import Glove
from support.outside import MIRROR, shared_data


@pytest.fixture(autouse=True)
def only_the_mirror(monkeypatch):
    monkeypatch.setenv("DATASTACK_MIRROR", str(MIRROR))
    monkeypatch.setenv("DATASTACK_OFFLINE", "1")


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    return open_storage(tmp_path_factory.mktemp("datasets"))


@pytest.fixture
def glove(storage):
    return Glove(storage, path=shared_data("glove") / "glove.6B.50d.top100k.txt.gz")
