"""The text datasets as components. Each text becomes one vector."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

import mlgym
from datastack import ArrayDataset, Dataset, StorageConnector, filter_labels, join, map_labels, subset, with_labels
from mlgym_datasets.corpora import ATIS, NEWSGROUPS, REUTERS, TOXIC_KINDS, TREC, jigsaw_factory
from mlgym_datasets.embeddings import Embedding, Glove
from mlgym_datasets.parts import MINORITY, all_samples, as_data, binarized

_REUTERS_MAJORITY = ("earn", "acq", "trade", "interest", "money-fx", "money-supply")


@mlgym.register("data", "atis")
def atis(
    storage: StorageConnector, embedding: Embedding | None = None, grouping: Literal["imbalanced"] | None = None
) -> mlgym.Data:
    """ATIS: 5,432 questions about air travel, with 17 intents such as flight and airfare.

    The grouping `imbalanced` sets flight, the majority, against all others.
    """
    embedding = embedding or Glove(storage)
    parts = _embedded(ATIS.load(storage).parts, embedding)
    if grouping:
        parts = {name: binarized(part, ["flight"], set(part.labels) - {"flight"}) for name, part in parts.items()}
    return _text_data(parts, embedding, MINORITY if grouping else None)


@mlgym.register("data", "reuters")
def reuters(
    storage: StorageConnector, embedding: Embedding | None = None, grouping: Literal["imbalanced"] | None = None
) -> mlgym.Data:
    """Reuters-21578: the 9,161 news stories of the ModApte split that have a single topic, such as earn or acq.

    The grouping `imbalanced` sets six large topics, the majority, against reserves.
    """
    embedding = embedding or Glove(storage)
    parts = _embedded(REUTERS.load(storage).parts, embedding)
    if grouping:
        parts = {name: binarized(part, _REUTERS_MAJORITY, ["reserves"]) for name, part in parts.items()}
    return _text_data(parts, embedding, MINORITY if grouping else None)


@mlgym.register("data", "newsgroups")
def newsgroups(storage: StorageConnector, embedding: Embedding | None = None) -> mlgym.Data:
    """20 Newsgroups, split by date: 18,846 posts, labelled with their group, such as sci.space."""
    embedding = embedding or Glove(storage)
    return _text_data(_embedded(NEWSGROUPS.load(storage).parts, embedding), embedding)


@mlgym.register("data", "trec")
def trec(storage: StorageConnector, embedding: Embedding | None = None, fine: bool = False) -> mlgym.Data:
    """TREC: 5,952 questions, labelled ABBR, DESC, ENTY, HUM, LOC or NUM, or with `fine` as in LOC:city."""
    embedding = embedding or Glove(storage)
    parts = _embedded(TREC.load(storage).parts, embedding)
    if not fine:
        parts = {name: map_labels(part, lambda label: label.partition(":")[0]) for name, part in parts.items()}
    return _text_data(parts, embedding)


@mlgym.register("data", "jigsaw")
def jigsaw(
    storage: StorageConnector,
    embedding: Embedding | None = None,
    grouping: Literal["toxic_only", "threat", "insult", "identity_hate"] | None = None,
    train: Path | None = None,
    test: Path | None = None,
    test_on_unused: bool = False,
) -> mlgym.Data:
    """Jigsaw's Wikipedia comments, labelled toxic if they have any of six toxic flags, and otherwise non_toxic.

    With a grouping, the toxic training rows have the flag `toxic` alone, and the toxic test rows are of that kind.
    `test_on_unused` adds the training file's graver comments of that kind to the test rows.
    `train` and `test` name labelled files to read in place of the competition's.
    """
    if test and not train:
        raise mlgym.InputError("A `test` file needs a `train` file as well.")
    if test_on_unused and (not grouping or (train and not test)):
        raise mlgym.InputError("`test_on_unused` needs a `grouping` and test rows.")
    embedding = embedding or Glove(storage)
    files = _embedded(jigsaw_factory(train, test).load(storage).parts, embedding)
    parts = {"train": _comments(files["train"], "toxic_only" if grouping else None)}
    if "test" in files:
        parts["test"] = _comments(files["test"], grouping)
    if test_on_unused and grouping != "toxic_only":
        parts["test"] = join([parts["test"], filter_labels(_comments(files["train"], grouping), ["toxic"])])
    return _text_data(parts, embedding, "toxic")


def _comments(part: Dataset, kind: str | None) -> Dataset:
    """The comments without a flag, and the toxic ones of one kind or of all."""
    flags = dict(zip(TOXIC_KINDS, part.labels.T == 1, strict=True))
    flags["toxic_only"] = flags["toxic"] & (part.labels.sum(1) == 1)
    is_toxic = part.labels.any(1)
    rows = with_labels(part, np.where(is_toxic, "toxic", "non_toxic"))
    return subset(rows, ~is_toxic | flags[kind]) if kind else rows


def _embedded(parts: Mapping[str, Dataset], embedding: Embedding) -> dict[str, Dataset]:
    """Vectors are cached by the whole list of texts. So all groupings share them, if this comes first."""
    vectors = np.asarray(embedding(all_samples(parts).tolist()), np.float32)
    by_part = np.split(vectors, np.cumsum([len(part) for part in parts.values()])[:-1])
    return {name: ArrayDataset(x, part.labels) for (name, part), x in zip(parts.items(), by_part, strict=True)}


def _text_data(parts: Mapping[str, Dataset], embedding: Embedding, positive: str | None = None) -> mlgym.Data:
    return as_data(parts, all_samples(parts), positive=positive, reader={"kind": "text", "embedding": embedding.node})
