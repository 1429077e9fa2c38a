"""The raw files of the text datasets, and how each becomes texts with labels."""

import csv
import html
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from datastack import ArrayDataset, DatasetFactory, DatastackError, Prepared, Resource, unpack

TOXIC_KINDS = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")

_ATIS_FILES = {
    "train": ("atis.train.csv", "md5:a83554393ec93b94b6241aded74c9e2b"),
    "val": ("atis.dev.csv", "md5:372bf2a36821ed5c6d9db39ad19f5e1f"),
    "test": ("atis.test.csv", "md5:60d01cfbef5f7f84fe37d7782c3051e5"),
}
_TREC_FILES = {
    "train": ("train_5500.label", "sha256:9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3"),
    "test": ("TREC_10.label", "sha256:033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e"),
}
_REUTERS_FILE = Resource(
    "reuters21578.tar.gz",
    ("https://kdd.ics.uci.edu/databases/reuters21578/reuters21578.tar.gz",),
    "sha256:3bae43c9b14e387f76a61b6d82bf98a4fb5d3ef99ef7e7075ff2ccbcf59f9d30",
    content="58421fe5c2703f58a084020e9ca8ef2d9bfdd2d9f71ab222e420dc634ab2079b",
)
_NEWSGROUPS_FILE = Resource(
    "20news-bydate.tar.gz",
    ("https://ndownloader.figshare.com/files/5975967", "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz"),
    "sha256:8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
    content="bb2b1bde5f6fcfc4cc88e57194ac850064316ee77826edf1f6d214a91273cc1a",
)
_ATIS_PAGE = "https://www.kaggle.com/siddhadev/atis-dataset-clean"
_TREC_SITE = "https://cogcomp.seas.upenn.edu/Data/QA/QC/"
_JIGSAW_PAGE = "Kaggle's Toxic Comment Classification Challenge"


def _texts(rows: Iterable[tuple[str, Any]]) -> ArrayDataset:
    pairs = list(rows)
    return ArrayDataset(np.array([text for text, _ in pairs], dtype=object), [label for _, label in pairs])


def _csv_rows(file: BinaryIO) -> list[dict[str, str]]:
    file.seek(0)
    return list(csv.DictReader(io.StringIO(file.read().decode("utf-8-sig"), newline="")))


def _latin1_members(archive: BinaryIO) -> list[tuple[str, str]]:
    """Sorted and without carriage returns, so that a repacked archive gives the same rows."""
    return sorted((name, member.read().replace(b"\r", b"").decode("latin-1")) for name, member in unpack(archive))


def _prepare_atis(files: dict[str, BinaryIO]) -> Prepared:
    def query(row: dict[str, str]) -> tuple[str, str]:
        return row["tokens"].removeprefix("BOS ").removesuffix(" EOS"), row["intent"].replace("atis_", "")

    return Prepared({part: _texts(map(query, _csv_rows(files[name]))) for part, (name, _) in _ATIS_FILES.items()})


def _prepare_trec(files: dict[str, BinaryIO]) -> Prepared:
    def questions(name: str) -> ArrayDataset:
        lines = (line.decode("latin-1").split(" ", 1) for line in files[name].read().splitlines())
        return _texts((question, label) for label, question in lines)

    return Prepared({part: questions(name) for part, (name, _) in _TREC_FILES.items()})


def _prepare_newsgroups(files: dict[str, BinaryIO]) -> Prepared:
    posts = [(name.split("/"), text) for name, text in _latin1_members(files[_NEWSGROUPS_FILE.name])]
    return Prepared(
        {part: _texts((text, path[1]) for path, text in posts if path[0].endswith(part)) for part in ("train", "test")}
    )


def _prepare_reuters(files: dict[str, BinaryIO]) -> Prepared:
    """The ModApte split, limited to the 90 topics in both of its parts, and to stories with just one of them."""
    sgml = "".join(text for name, text in _latin1_members(files[_REUTERS_FILE.name]) if name.endswith(".sgm"))
    story = r'<REUTERS TOPICS="YES" LEWISSPLIT="(TRAIN|TEST)".*?<TOPICS>(.*?)</TOPICS>.*?<TEXT[^>]*>(.*?)</TEXT>'
    stories: dict[str, list[tuple[str, set[str]]]] = {"train": [], "test": []}
    for part, topics, text in re.findall(story, sgml, re.DOTALL):
        plain = re.sub(r"<DATELINE>[^<]*|</?[A-Z]+>", " ", text)
        stories[part.lower()].append((html.unescape(plain).strip(), set(re.findall(r"<D>(.*?)</D>", topics))))
    train_topics = {topic for _, topics in stories["train"] for topic in topics}
    test_topics = {topic for _, topics in stories["test"] for topic in topics}
    common = train_topics & test_topics
    parts = {}
    for part, rows in stories.items():
        with_common_topics = [(text, list(topics & common)) for text, topics in rows]
        parts[part] = _texts((text, topics[0]) for text, topics in with_common_topics if len(topics) == 1)
    return Prepared(parts)


def _comments(rows: list[dict[str, str]]) -> ArrayDataset:
    """Each label is one flag per toxic kind. The competition marks the comments that it never scored with -1."""
    flagged = ((row["comment_text"], [int(row[kind]) for kind in TOXIC_KINDS]) for row in rows)
    return _texts((text, flags) for text, flags in flagged if min(flags) >= 0)


def jigsaw_factory(train: Path | None, test: Path | None) -> DatasetFactory:
    """The competition's three files from a mirror, or one or two labelled files in the layout of its train.csv."""
    if train is None:
        resources = [Resource(name, page=_JIGSAW_PAGE) for name in ("train.csv", "test.csv", "test_labels.csv")]
    else:
        resources = [Resource.from_path(train, "train.csv")]
        if test:
            resources.append(Resource.from_path(test, "test.csv"))

    def prepare(files: dict[str, BinaryIO]) -> Prepared:
        try:
            tables = {name.removesuffix(".csv"): _csv_rows(file) for name, file in files.items()}
            if "test_labels" in tables:
                labels = {row["id"]: row for row in tables.pop("test_labels")}
                tables["test"] = [row | labels[row["id"]] for row in tables["test"]]
            if not all(tables.values()):
                raise ValueError("a file has no rows")
            return Prepared({part: _comments(rows) for part, rows in tables.items()})
        except (KeyError, TypeError, ValueError, csv.Error) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            columns = ", ".join(("comment_text", *TOXIC_KINDS))
            raise DatastackError(f"Jigsaw files are UTF-8 CSV with the columns {columns}, but: {cause}.") from error

    return DatasetFactory("jigsaw", resources, prepare, version=1)


ATIS = DatasetFactory(
    "atis", [Resource(name, (), md5, page=_ATIS_PAGE) for name, md5 in _ATIS_FILES.values()], _prepare_atis, version=1
)
TREC = DatasetFactory(
    "trec", [Resource(name, (_TREC_SITE + name,), sha) for name, sha in _TREC_FILES.values()], _prepare_trec, version=1
)
REUTERS = DatasetFactory("reuters", [_REUTERS_FILE], _prepare_reuters, version=1)
NEWSGROUPS = DatasetFactory("newsgroups", [_NEWSGROUPS_FILE], _prepare_newsgroups, version=1)
