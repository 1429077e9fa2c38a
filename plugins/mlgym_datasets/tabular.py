"""NSL-KDD and Arrhythmia."""

from collections.abc import Mapping
from typing import BinaryIO, Literal
from urllib.parse import quote

import numpy as np

import mlgym
from datastack import ArrayDataset, Dataset, DatasetFactory, Prepared, Resource, StorageConnector
from mlgym_datasets.parts import MINORITY, all_samples, as_data, binarized

_KDD_FILES = {
    "train": ("KDDTrain+.txt", "md5:f5592a95d1d1428348dfa6ca9652a800"),
    "test": ("KDDTest+.txt", "md5:7c6d1b1af246690766394920d6b4c751"),
}
# The University of New Brunswick no longer offers the files. The checksums show that a copy is unchanged.
_KDD_PAGE = "https://github.com/defcom17/NSL_KDD"
_KDD_SITE = "https://raw.githubusercontent.com/defcom17/NSL_KDD/master/"
_KDD_COLUMNS = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot num_failed_logins logged_in
    num_compromised root_shell su_attempted num_root num_file_creations num_shells num_access_files num_outbound_cmds
    is_host_login is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate
    diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate dst_host_diff_srv_rate
    dst_host_same_src_port_rate dst_host_srv_diff_host_rate dst_host_serror_rate dst_host_srv_serror_rate
    dst_host_rerror_rate dst_host_srv_rerror_rate
"""
_KDD_FLAGS = ("land", "logged_in", "is_host_login", "is_guest_login")
# The user-to-root and remote-to-local attacks.
_KDD_RARE_ATTACKS = """
    buffer_overflow loadmodule perl rootkit ftp_write guess_passwd imap multihop phf spy warezclient warezmaster
    httptunnel named ps sendmail snmpgetattack snmpguess sqlattack xlock xsnoop xterm
"""
_ARRHYTHMIA_FILE = Resource(
    "arrhythmia.data",
    ("https://archive.ics.uci.edu/ml/machine-learning-databases/arrhythmia/arrhythmia.data",),
    "md5:821c372c8c8886e29c9586fd1b81eb42",
)
_ARRHYTHMIA_MINORITY = (3, 4, 5, 7, 8, 9, 14, 15)


def _prepare_kdd(files: dict[str, BinaryIO]) -> Prepared:
    import pandas as pd

    columns = _KDD_COLUMNS.split()
    names = [*columns, "attack", "difficulty"]
    table = pd.concat({part: pd.read_csv(files[name], names=names) for part, (name, _) in _KDD_FILES.items()})
    categories = {}
    for column in ("protocol_type", "service", "flag"):
        table[column], values = pd.factorize(table[column], sort=True)
        categories[column] = values.tolist()
    parts = {}
    for part in _KDD_FILES:
        rows = table.xs(part)
        parts[part] = ArrayDataset(np.ascontiguousarray(rows[columns], np.float32), rows["attack"].tolist())
    return Prepared(parts, categories)


def _prepare_arrhythmia(files: dict[str, BinaryIO]) -> Prepared:
    table = np.genfromtxt(files[_ARRHYTHMIA_FILE.name], np.float32, delimiter=",", missing_values="?")
    return Prepared({"all": ArrayDataset(table[:, :-1].copy(), table[:, -1].astype(np.int64))})


NSL_KDD = DatasetFactory(
    "nsl_kdd",
    [Resource(name, (_KDD_SITE + quote(name),), md5, page=_KDD_PAGE) for name, md5 in _KDD_FILES.values()],
    _prepare_kdd,
    version=1,
)
ARRHYTHMIA = DatasetFactory("arrhythmia", [_ARRHYTHMIA_FILE], _prepare_arrhythmia, version=1)


@mlgym.register("data", "nsl_kdd")
def nsl_kdd(
    storage: StorageConnector,
    grouping: Literal["outlier_imbalanced", "outlier_balanced", "novelty_imbalanced", "novelty_balanced"] | None = None,
    one_hot: bool = False,
) -> mlgym.Data:
    """NSL-KDD: 148,517 network connections with 41 features, labelled normal or with the name of an attack.

    A grouping sets normal, the majority, against attacks: all of them (balanced) or U2R and R2L (imbalanced). The test
    part keeps the attacks that also occur in training (outlier), or those that do not (novelty).
    `one_hot` gives the thesis's 126 inputs: 34 numbers, then a 0 or 1 for each value of the other seven columns.
    """
    prepared = NSL_KDD.load(storage)
    parts: Mapping[str, Dataset] = prepared.parts
    if grouping:
        in_train = set(np.unique(parts["train"].labels).tolist())
        in_test = set(np.unique(parts["test"].labels).tolist())
        all_attacks = (in_train | in_test) - {"normal"}
        attacks = set(_KDD_RARE_ATTACKS.split()) if grouping.endswith("_imbalanced") else all_attacks
        test_attacks = attacks & in_train if grouping.startswith("outlier") else attacks - in_train
        kept = {"train": attacks, "test": test_attacks}
        parts = {name: binarized(part, ["normal"], kept[name]) for name, part in parts.items()}
    categories = {name: tuple(values) for name, values in prepared.info.items()}
    columns = tuple(mlgym.Column(name, categories.get(name)) for name in _KDD_COLUMNS.split())
    x = all_samples(parts)
    if one_hot:
        x, columns = _one_hot(x, columns)
    return as_data(parts, x, columns=columns, positive=MINORITY if grouping else None)


def _one_hot(x: np.ndarray, columns: tuple[mlgym.Column, ...]) -> tuple[np.ndarray, tuple[mlgym.Column, ...]]:
    """Unlike the preprocessing step, it keeps the values that a grouping's training rows lack."""
    numbers: dict[str, np.ndarray] = {}
    flags: dict[str, np.ndarray] = {}
    for column, cells in zip(columns, x.T, strict=True):
        if values := ("0", "1") if column.name in _KDD_FLAGS else column.categories:
            flags |= {f"{column.name}={value}": cells == code for code, value in enumerate(values)}
        else:
            numbers[column.name] = cells
    inputs = numbers | flags
    return np.stack(list(inputs.values()), 1, dtype=np.float32), tuple(map(mlgym.Column, inputs))


@mlgym.register("data", "arrhythmia")
def arrhythmia(storage: StorageConnector, grouping: Literal["imbalanced"] | None = None) -> mlgym.Data:
    """UCI Arrhythmia: 452 electrocardiograms with 279 features, labelled 1 (normal) to 16.

    The grouping `imbalanced` sets normal, the majority, against the classes 3, 4, 5, 7, 8, 9, 14 and 15.
    """
    rows: Dataset = ARRHYTHMIA.load(storage).parts["all"]
    if grouping:
        rows = binarized(rows, [1], _ARRHYTHMIA_MINORITY)
    x = np.asarray(rows)
    gaps = np.isnan(x).any(0).tolist()
    columns = tuple(mlgym.Column(name, has_missing=gap) for name, gap in zip(_ecg_columns(), gaps, strict=True))
    return mlgym.Data(ArrayDataset(x, rows.labels), columns=columns, positive=MINORITY if grouping else None)


def _ecg_columns() -> list[str]:
    channels = ["di", "dii", "diii", "avr", "avl", "avf", "v1", "v2", "v3", "v4", "v5", "v6"]
    waves = ["q", "r", "s", "r_prime", "s_prime"]
    shapes = [f"{wave}_{shape}" for wave in "rpt" for shape in ("ragged", "diphasic")]
    widths = [*(f"{wave}_width" for wave in waves), "deflections", *shapes]
    amplitudes = [*(f"{wave}_amplitude" for wave in ("jj", *waves, "p", "t")), "qrsa", "qrsta"]
    return [
        *("age", "sex", "height", "weight", "qrs_duration"),
        *(f"{wave}_interval" for wave in ("pr", "qt", "t", "p")),
        *(f"{wave}_angle" for wave in ("qrs", "t", "p", "qrst", "j")),
        "heart_rate",
        *(f"{channel}_{name}" for names in (widths, amplitudes) for channel in channels for name in names),
    ]
