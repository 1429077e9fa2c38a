"""MNIST, Fashion-MNIST and EMNIST letters, which share the IDX file format."""

import math
import struct
import warnings
from collections.abc import Mapping
from string import ascii_lowercase
from typing import BinaryIO, Literal

import numpy as np

import mlgym
from datastack import (
    ArrayDataset,
    Dataset,
    DatasetFactory,
    DatastackError,
    Prepared,
    Resource,
    StorageConnector,
    decompressed,
)
from mlgym_datasets.parts import all_samples, as_data

# Each file's official MD5, and the SHA-256 of its unpacked content.
_MNIST_FILES = {
    "train-images-idx3-ubyte.gz": (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    ),
    "train-labels-idx1-ubyte.gz": (
        "d53e105ee54ea40749a09fcbcd1e9432",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    ),
    "t10k-images-idx3-ubyte.gz": (
        "9fb629c4189551a2d022fa330f9573f3",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "ec29112dd5afa0611ce80d1b7f02629c",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
}
_FASHION_FILES = {
    "train-images-idx3-ubyte.gz": (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    ),
    "train-labels-idx1-ubyte.gz": (
        "25c81989df183df01b3e8a0aad5dffbe",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    ),
    "t10k-images-idx3-ubyte.gz": (
        "bef4ecab320f06d8554ea6380940ec79",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "bb300cfdad3c16e7a12a480ee83cd310",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}
_FASHION_SITES = (
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)
_DEBIAN_FASHION = "/usr/share/datasets/fashion-mnist"
_EMNIST_ARCHIVE = Resource(
    "gzip.zip", ("https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip",), "md5:58c8d27c78d21e728a6bc7b3cc06412e"
)
_EMNIST_ROWS = {"train": 124_800, "test": 20_800}


def _read_idx(files: dict[str, BinaryIO], name: str) -> np.ndarray:
    data = decompressed(files[name]).read()
    # The header has three bytes for the type, one for the number of dimensions, and four for each one's size.
    if len(data) >= 8 and data.startswith(b"\0\0\x08"):
        dimensions = data[3]
        header_size = 4 + 4 * dimensions
        if len(data) >= header_size:
            shape = struct.unpack_from(f">{dimensions}I", data, 4)
            if len(data) == header_size + math.prod(shape):
                return np.frombuffer(data, np.uint8, offset=header_size).reshape(shape)
    raise DatastackError(f"{name} is not a complete IDX file of bytes.")


def _read_part(files: dict[str, BinaryIO], stem: str) -> ArrayDataset:
    images, labels = (_read_idx(files, f"{stem}-{kind}-ubyte.gz") for kind in ("images-idx3", "labels-idx1"))
    return ArrayDataset(images[:, None], labels.astype(np.int64))


def _factory(name: str, files: Mapping[str, tuple[str, str]], sites: tuple[str, ...], *folders: str) -> DatasetFactory:
    resources = [
        Resource(file, tuple(site + file for site in sites), f"md5:{md5}", content, folders=folders)
        for file, (md5, content) in files.items()
    ]
    return DatasetFactory(name, resources, _prepare_mnist, version=1)


def _prepare_mnist(files: dict[str, BinaryIO]) -> Prepared:
    return Prepared({"train": _read_part(files, "train"), "test": _read_part(files, "t10k")})


def emnist_factory(*parts: str) -> DatasetFactory:
    def prepare(files: dict[str, BinaryIO]) -> Prepared:
        letters = np.array(list(ascii_lowercase))
        prepared = {}
        for part in parts:
            stored = _read_part(files, f"emnist-letters-{part}")
            # The files hold each image transposed, and count letters from 1.
            prepared[part] = ArrayDataset(stored.x.swapaxes(2, 3).copy(), letters[stored.labels - 1])
        return Prepared(prepared)

    names = [f"emnist-letters-{part}-{kind}-ubyte.gz" for part in parts for kind in ("images-idx3", "labels-idx1")]
    return DatasetFactory("emnist_letters", [Resource(name, archive=_EMNIST_ARCHIVE) for name in names], prepare, 1)


MNIST = _factory("mnist", _MNIST_FILES, ("https://ossci-datasets.s3.amazonaws.com/mnist/",))
FASHION_MNIST = _factory("fashion_mnist", _FASHION_FILES, _FASHION_SITES, _DEBIAN_FASHION)


@mlgym.register("data", "mnist")
def mnist(storage: StorageConnector) -> mlgym.Data:
    """MNIST: 70,000 handwritten digits of 28×28 pixels, labelled 0 to 9."""
    return _as_images(MNIST.load(storage).parts)


@mlgym.register("data", "fashion_mnist")
def fashion_mnist(storage: StorageConnector) -> mlgym.Data:
    """Fashion-MNIST: 70,000 pictures of clothes of 28×28 pixels, labelled 0 to 9.

    0 t-shirt, 1 trouser, 2 pullover, 3 dress, 4 coat, 5 sandal, 6 shirt, 7 sneaker, 8 bag, 9 ankle boot.
    """
    return _as_images(FASHION_MNIST.load(storage).parts)


@mlgym.register("data", "emnist_letters")
def emnist_letters(storage: StorageConnector, part: Literal["test", "train", "all"] = "test") -> mlgym.Data:
    """EMNIST: handwritten letters of 28×28 pixels, labelled a to z. By default the 20,800 of its test part."""
    names = list(_EMNIST_ROWS) if part == "all" else [part]
    parts = emnist_factory(*names).load(storage).parts
    for name, rows in parts.items():
        # No checksum is published for the single files, so a mirror's copy may be anything.
        if len(rows) != _EMNIST_ROWS[name]:
            warnings.warn(f"This copy of EMNIST has {len(rows):,} of {_EMNIST_ROWS[name]:,} {name} rows.", stacklevel=1)
    return _as_images(parts)


def _as_images(parts: Mapping[str, Dataset]) -> mlgym.Data:
    return as_data(parts, np.divide(all_samples(parts), 255, dtype=np.float32), reader={"kind": "images"})
