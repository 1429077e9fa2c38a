import pytest

from mlgym_extraction import Pipeline, Settings, graph
from support.pdfs import LEI_LIST

# Extractors that misbehave on a document which asks them to.
TROUBLE = """
import os, signal, time
from mlgym_extraction import Field, extractor

@extractor("trouble")
def trouble(document, found):
    print("not a result")
    text = document.text(1)
    if "hang" in text.split():
        time.sleep(1000)
    if "crash" in text.split():
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(float(os.environ.get("READING_TIME", 0)))
"""


@pytest.fixture(autouse=True)
def separate_cache_and_extractors(tmp_path, monkeypatch):
    Pipeline()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(graph, "_extractors", dict(graph._extractors))


@pytest.fixture(scope="session")
def trouble(tmp_path_factory):
    (path := tmp_path_factory.mktemp("plugin") / "trouble.py").write_text(TROUBLE)
    return path


@pytest.fixture
def save(tmp_path):
    def save(content, name="document.pdf"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.fixture
def values(save):
    """The values of a PDF's fields."""

    def values(content, **settings):
        pipeline = Pipeline(Settings(lei=str(save(LEI_LIST.encode(), "lei.csv")), **settings))
        return {name: field["value"] for name, field in pipeline.extract(save(content))["fields"].items()}

    return values
