"""Image files as a dataset, decoded only when their rows are asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from datastack.dataset import Dataset, Indices, as_indices, as_labels
from datastack.errors import DatastackError
from datastack.fingerprints import fingerprint, fingerprint_stream

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm")
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")
GREY = 128  # a background on which both black and white drawings show


class ImageFiles(Dataset):
    """float32 samples from 0 to 1, each brought to `sample_shape`: channels, height and width."""

    def __init__(
        self, files: Sequence[Path], labels: Any, sample_shape: tuple[int, ...], background: int | None = GREY
    ):
        self.files, self.sample_shape, self.background = files, sample_shape, background
        self.labels = as_labels(labels, len(files))

    def samples(self, indices: Indices) -> np.ndarray:
        files = [self.files[index] for index in as_indices(indices).tolist()]
        return read_images(files, self.sample_shape, self.background)

    def fingerprint(self) -> str:
        """Hashes the files' bytes, which is far quicker than decoding them."""
        digests = []
        for file in self.files:
            with file.open("rb") as stream:
                digests.append(fingerprint_stream(stream))
        return fingerprint(digests, self.labels, repr(self.sample_shape))


def image_folder(
    root: Path, size: tuple[int, int] | None = None, channels: int | None = None, background: int | None = GREY
) -> tuple[ImageFiles, dict[str, np.ndarray]]:
    """The images in `root/<class>/` or `root/<split>/<class>/`, and the positions of each split."""
    folders = _folders(root)
    roles = {SPLITS.get(folder.name.lower()): folder for folder in folders}
    # `train` may be a class. It is a split only if it has subfolders, or a test or val folder is beside it.
    by_split = "train" in roles and bool(roles.keys() & {"val", "test"} or _subfolders(roles["train"]))
    files: list[Path] = []
    labels: list[str] = []
    splits = {}
    for parent in folders if by_split else [root]:
        start = len(files)
        for folder in _folders(parent):
            found = image_files(folder)
            files += found
            labels += [folder.name] * len(found)
        if by_split:
            name = SPLITS.get(parent.name.lower(), parent.name)
            splits[parent.name if name in splits else name] = np.arange(start, len(files))
    if by_split and (new := set(labels) - {labels[row] for row in splits["train"]}):
        raise DatastackError(f"The class '{min(new)}' has no folder among the training images.")
    return ImageFiles(files, labels, _common_shape(files, size, channels), background), splits


def image_files(folder: Path) -> list[Path]:
    """The images at any depth of a folder, sorted by path."""
    files = [file for file in folder.rglob("*") if file.suffix.lower() in SUFFIXES]
    if visible := sorted(file for file in files if not any(map(_hidden, file.relative_to(folder).parts))):
        return visible
    raise DatastackError(f"The folder {folder} holds no images ({', '.join(SUFFIXES)}).")


def read_images(files: Sequence[Path], shape: tuple[int, ...], background: int | None = GREY) -> np.ndarray:
    """`background` is the grey level that shows through transparent pixels. With None, transparency is ignored."""
    channels, height, width = shape
    batch = np.empty((len(files), *shape), dtype=np.float32)
    for sample, file in zip(batch, files, strict=True):
        with _opened(file) as stored:
            image = ImageOps.exif_transpose(stored)
            deep = image.mode.startswith("I")  # 16 bits, which converting to 8 would clip
            if background is not None and image.has_transparency_data and not deep:
                backdrop = Image.new("RGBA", image.size, (background, background, background, 255))
                image = Image.alpha_composite(backdrop, image.convert("RGBA"))
            image = image.convert("F" if deep else "L" if channels == 1 else "RGB")
            pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        np.divide(pixels if pixels.ndim == 2 else pixels.transpose(2, 0, 1), np.float32(65535 if deep else 255), sample)
    return batch


def _hidden(name: str) -> bool:
    return name.startswith((".", "__"))


def _subfolders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("*") if path.is_dir() and not _hidden(path.name))


def _folders(parent: Path) -> list[Path]:
    if not (folders := _subfolders(parent)):
        raise DatastackError(f"{parent} must be a folder that holds one folder of images for each class.")
    return folders


def _common_shape(files: list[Path], size: tuple[int, int] | None, channels: int | None) -> tuple[int, int, int]:
    """Reads every header, so that a file that is no image is found before training."""
    sizes: dict[tuple[int, int], Path] = {}
    grey = True
    for file in files:
        with _opened(file) as image:
            turned = image.format != "PNG" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            sizes.setdefault(image.size if turned else (image.height, image.width), file)
            grey &= Image.getmodebase(image.mode) == "L"
    if size is None and len(sizes) > 1:
        (one, first), (other, second), *_ = sizes.items()
        raise DatastackError(f"{first} has the size {one} and {second} has {other}. Set `size` to bring all to one.")
    return (channels or (1 if grey else 3), *(size or next(iter(sizes))))


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            if image.mode == "F":
                raise ValueError("its pixels are real numbers of an unknown range, so save them as arrays")
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DatastackError(f"{file} cannot be read as an image: {error}") from None
