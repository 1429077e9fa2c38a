"""The data on which the defaults of `dae`, `ata` and `informer` are compared, without official test rows."""

from pathlib import Path
from typing import Any

from real_tables import data_node

Node = dict[str, Any]

ROWS = 3000


def sample(source: Node, labels: list[Any] | None = None, rows: int = ROWS) -> Node:
    """Some of the official training rows."""
    source = {"use": "part", "source": source, "name": "train"}
    return {"use": "subset", "rows": rows, "source": only(source, labels) if labels else source}


def only(source: Node, labels: list[Any]) -> Node:
    return {"use": "filter", "source": source, "labels": labels}


def open_set(source: Node, inliers: list[Any], rest: list[Any], unseen: list[Any] | None = None) -> Node:
    return {"use": "open_set", "source": source, "inliers": inliers, "rest": rest, "outliers": unseen}


def sampled_open_set(source: Node, inliers: list[Any], rest: list[Any], unseen: list[Any]) -> Node:
    """`unseen` is taken from the thesis's rest classes, since its outliers are all test rows."""
    return open_set(sample(source, inliers + rest + unseen), inliers, rest, unseen)


def cases(glove: Path, tables: Path) -> tuple[dict[str, Node], dict[str, Node]]:
    """The data with one class against the rest, and the data with several classes."""
    words = {"use": "glove", "path": str(glove.resolve())}
    atis, reuters, newsgroups = ({"use": name, "embedding": words} for name in ("atis", "reuters", "newsgroups"))
    sentences = {"use": "atis", "embedding": {"use": "sentence_transformer"}}
    mnist, fashion, digits = {"use": "mnist"}, {"use": "fashion_mnist"}, {"use": "digits"}
    wine = data_node("wine", tables) | {"task": "classification"}
    flights = ["flight"], ["airfare", "ground_service"], ["airline"]
    intents = ["flight", "airfare", "ground_service", "airline"]
    groups = ["comp.os.ms-windows.misc", "misc.forsale", "rec.sport.baseball", "sci.crypt", "talk.politics.guns"]
    toys = {"Half moons": "half_moons", "XOR circles": "xor_circles", "Bounding Gaussians": "bounding_gaussians"}
    one_class = {
        "ATIS": sampled_open_set(atis, *flights),
        "ATIS, MiniLM": sampled_open_set(sentences, *flights),
        "Reuters": sampled_open_set(reuters, ["acq", "earn"], ["crude", "money-fx", "ship", "cpi"], ["interest"]),
        "Reuters, imbalanced": sample(reuters | {"grouping": "imbalanced"}, rows=5000),
        "Newsgroups": sampled_open_set(newsgroups, ["sci.space"], groups, ["sci.med"]),
        "MNIST": sampled_open_set(mnist, [2, 7], [0, 1, 3, 4], [9]),
        "Fashion-MNIST": sampled_open_set(fashion, [7], [0, 1, 2, 3, 9], [4]),
        "Digits": open_set(digits, [8], [0, 1, 2, 3, 4, 5, 6], [7, 9]),
        "NSL-KDD": sample({"use": "nsl_kdd", "grouping": "outlier_imbalanced"}, rows=5000),
        "Arrhythmia": {"use": "arrhythmia", "grouping": "imbalanced"},
        "Telco": {"use": "subset", "rows": ROWS, "source": data_node("telco", tables)},
        "Diabetes": data_node("diabetes", tables),
        **{name: open_set({"use": toy, "outliers": 300}, [1], [0], [2]) for name, toy in toys.items()},
    }
    several = {
        "ATIS": sample(atis, intents),
        "ATIS, MiniLM": sample(sentences, intents),
        "Reuters": sample(reuters, ["acq", "earn", "crude", "interest", "money-fx"]),
        "Newsgroups": sample(newsgroups, ["sci.med", "rec.autos", "sci.space", "misc.forsale"], 2000),
        "MNIST": sample(mnist, [0, 2, 4, 8], 1500),
        "Fashion-MNIST": sample(fashion, [0, 2, 3, 7], 1500),
        "Digits": open_set(digits, [1, 3, 5, 8, 9], [], [0, 2, 4, 6, 7]) | {"multi_class": True},
        "NSL-KDD": sample({"use": "nsl_kdd"}, ["normal", "neptune", "satan", "smurf", "warezclient"]),
        "Glass": only(data_node("glass", tables) | {"drop": ["column_1"]}, [1, 2, 3, 7]),
        "Wine": {"use": "subset", "rows": ROWS, "source": only(wine, [4, 5, 6, 7])},
    }
    return one_class, several
