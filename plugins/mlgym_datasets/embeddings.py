"""Text as vectors: pooled GloVe, or any sentence-transformers model."""

import io
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, Protocol, runtime_checkable

import numpy as np

import mlgym
from datastack import (
    ArrayDataset,
    DatasetFactory,
    DatastackError,
    Prepared,
    Resource,
    StorageConnector,
    cached,
    decompressed,
    default_storage,
    fingerprint,
    fingerprint_folder,
    is_offline,
)

_GLOVE_ARCHIVE = Resource(
    "glove.6B.zip",
    ("https://downloads.cs.stanford.edu/nlp/data/glove.6B.zip",),
    "sha256:617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
)
_GLOVE_CHECKSUMS = {
    50: "sha256:d8f717f8dd4b545cb7f418ef9f3d0c3e6e68a6f48b97d32f8b7aae40cb31f96f",
    100: "sha256:95dde4dfd627ab26608d33e76d1195ec059734bd29089ea52cadb08d07c64544",
    200: None,
    300: None,
}
# Words and numbers, with contractions apart as in GloVe's vocabulary: "do n't", "it 's".
_TOKEN = re.compile(r"n't\b|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,]\d+)+|\w+")


@runtime_checkable
class Embedding(Protocol):
    """What a component of the kind `embedding` builds."""

    node: dict[str, Any]  # the config that builds it again, to embed new text in the same way

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """One float32 vector per text."""


class _CachedEmbedding(ABC):
    def __init__(self, storage: StorageConnector | None, **node: Any):
        self.storage = storage or default_storage()
        self.node = {key: value for key, value in node.items() if value is not None}
        if "path" in self.node:
            self.node["path"] = str(self.node["path"].absolute())

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """One float32 vector per text, stored under the content of the texts and of the model."""
        texts = list(texts)
        key = f"datasets/embeddings/{fingerprint(self.node['use'], self._identity, texts)}"
        return cached(self.storage, key, lambda: {"vectors": self._compute(texts)})["vectors"]

    @property
    @abstractmethod
    def _identity(self) -> str: ...

    @abstractmethod
    def _compute(self, texts: list[str]) -> np.ndarray: ...


@mlgym.register("embedding", "glove")
class Glove(_CachedEmbedding):
    """The mean of the GloVe vectors of a text's words: 100 dimensions, or those of the file at `path`."""

    def __init__(
        self, storage: StorageConnector | None = None, dimensions: int | None = None, path: Path | None = None
    ):
        if path is None:
            dimensions = 100 if dimensions is None else dimensions
            if dimensions not in _GLOVE_CHECKSUMS:
                raise mlgym.InputError(f"GloVe has 50, 100, 200 or 300 dimensions, not {dimensions}.")
            file = Resource(f"glove.6B.{dimensions}d.txt", (), _GLOVE_CHECKSUMS[dimensions], archive=_GLOVE_ARCHIVE)
        else:
            path = Path(path)
            file = Resource.from_path(path)
        super().__init__(storage, use="embedding/glove", dimensions=dimensions, path=path)
        self.dimensions = dimensions
        # Raise the version also after a change to how texts are cut into words or pooled.
        self.factory = DatasetFactory("glove", [file], _read_word_vectors, version=1)

    @cached_property
    def _identity(self) -> str:
        return f"{self.factory.identity(self.storage)} {self.dimensions}"

    def _compute(self, texts: list[str]) -> np.ndarray:
        table = self.factory.load(self.storage).parts["words"]
        width = table.x.shape[1]
        if self.dimensions not in (None, width):
            raise mlgym.InputError(f"{self.factory.resources[0].name} has {width} dimensions, not {self.dimensions}.")
        row_of = {word: row for row, word in enumerate(table.labels)}
        vectors = np.zeros((len(texts), width), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            words = _TOKEN.findall(text.lower().replace("’", "'").replace("n't", " n't"))
            if rows := [row for row in map(row_of.get, words) if row is not None]:
                vector[:] = table.x.take(rows, 0).mean(0)
        blank = np.count_nonzero(~vectors.any(1))
        if blank > len(texts) / 2:
            warnings.warn(f"GloVe knows no word in {blank:,} of {len(texts):,} texts. They are zeros.", stacklevel=1)
        return vectors


def _read_word_vectors(files: dict[str, BinaryIO]) -> Prepared:
    ((name, file),) = files.items()
    words: list[str] = []

    def numbers() -> Iterator[str]:
        width = 0
        for line in io.TextIOWrapper(decompressed(file), "utf-8-sig", newline="\n"):
            line = line.rstrip()
            if not line or (not words and re.fullmatch(r"\d+ \d+", line)):  # fastText's header
                continue
            width = width or line.count(" ")
            spaces_in_word = max(0, line.count(" ") - width)  # a few words hold spaces
            *word, rest = line.split(" ", spaces_in_word + 1)
            words.append(" ".join(word))
            yield rest
        if not words:
            raise ValueError("it is empty")

    try:
        vectors = np.loadtxt(numbers(), np.float32, comments=None, ndmin=2)
    except ValueError as error:
        problem = f"{name} does not hold a word and its numbers on each line (see entry {len(words):,})."
        raise DatastackError(problem) from error
    return Prepared({"words": ArrayDataset(vectors, np.array(words, dtype=object))})


@mlgym.register("embedding", "sentence_transformer")
class SentenceTransformer(_CachedEmbedding):
    """A sentence-transformers model: `model` on the Hugging Face hub, or the one in the folder `path`.

    `max_tokens` cuts texts shorter than the model does, which saves time on long ones.
    """

    def __init__(
        self,
        storage: StorageConnector | None = None,
        model: str = "sentence-transformers/all-MiniLM-L6-v2",
        revision: str | None = None,
        path: Path | None = None,
        device: str = "cpu",
        max_tokens: int | None = None,
    ):
        if find_spec("sentence_transformers") is None:
            raise mlgym.InputError("This embedding needs a package: pip install sentence-transformers")
        if max_tokens is not None and max_tokens < 3:
            raise mlgym.InputError(
                f"`max_tokens` counts the start and end marks, so it is 3 or more, not {max_tokens}."
            )
        self.device, self.max_tokens = device, max_tokens
        origin: dict[str, Any]
        if path is None:
            self.source = model if "/" in model else f"sentence-transformers/{model}"
            self.commit: str | None = _commit(self.source, revision)
            origin = {"model": self.source, "revision": self.commit}
        else:
            self.source, self.commit = str(path), None
            origin = {"path": Path(path)}
        super().__init__(storage, use="embedding/sentence_transformer", **origin, max_tokens=max_tokens)

    @cached_property
    def _identity(self) -> str:
        weights = f"{self.source} {self.commit}" if self.commit else fingerprint_folder(self.source)
        return f"{weights} {self.max_tokens}" if self.max_tokens else weights

    def _compute(self, texts: list[str]) -> np.ndarray:
        import sentence_transformers

        try:
            with _hub_offline_if_asked():
                model = sentence_transformers.SentenceTransformer(self.source, revision=self.commit, device=self.device)
        except (OSError, ValueError) as error:
            raise mlgym.InputError(f"The model {self.source} does not load: {error}") from error
        if self.max_tokens:
            model.max_seq_length = min(self.max_tokens, model.max_seq_length or self.max_tokens)
        # Without texts, one is made up so that the empty result still has the model's width.
        vectors = model.encode(texts or [""], show_progress_bar=False)
        return np.asarray(vectors, np.float32)[: len(texts)]


@contextmanager
def _hub_offline_if_asked() -> Iterator[None]:
    """`local_files_only` is not enough: the hub's client still makes a request for its telemetry."""
    from huggingface_hub import constants

    before = constants.HF_HUB_OFFLINE
    constants.HF_HUB_OFFLINE = before or is_offline()
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


def _commit(model: str, revision: str | None) -> str:
    """The hub's hash of the model's content. It names the folder that any of its files is cached in."""
    from huggingface_hub import hf_hub_download

    for name in ("modules.json", "config.json"):
        try:
            with _hub_offline_if_asked():
                return Path(hf_hub_download(model, name, revision=revision)).parent.name
        except Exception as error:  # the hub's errors share no narrower base
            problem = str(error).strip().partition("\n")[0]
    if is_offline():
        raise mlgym.InputError(
            f"The model {model} is not in the Hugging Face cache, and DATASTACK_OFFLINE forbids downloading it. "
            "Run once without that variable, or give the model's folder as `path`."
        )
    raise mlgym.InputError(f"Cannot get the model {model} from the Hugging Face hub: {problem}")
