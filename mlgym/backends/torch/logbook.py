"""What callbacks log. It waits in a member's progress, and so in its checkpoints, until the epoch's event takes it."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from datastack import StorageConnector
from mlgym.backends.torch.member import Member, Progress
from mlgym.backends.torch.tensor_files import store
from mlgym.core.errors import InputError
from mlgym.core.events import LoggedFile

LONGEST_NAME = 100
MOST_NAMES = 1000  # of one job in one epoch
MOST_PIXELS = 4096 * 4096
LARGEST_TEXT, LARGEST_FILE, MOST_BYTES = 1 << 20, 64 << 20, 1 << 30  # the last for all files of a job


def _add(progress: Progress, name: str, value: Any) -> None:
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"What is logged needs a name of 1 to {LONGEST_NAME} characters, not {repr(name)[:120]}.")
    if name.startswith("test/"):
        raise InputError(f"'{name}' would pass for a test score, and a callback never sees test rows. Rename it.")
    if len(progress.logged) >= MOST_NAMES and name not in progress.logged:
        raise InputError(f"A job may log {MOST_NAMES:,} names in an epoch. For more numbers, use `log_file`.")
    progress.logged[name] = value


def add_number(progress: Progress, name: str, value: Any) -> None:
    number = value.item() if isinstance(value, Tensor | np.ndarray | np.generic) and _size(value) == 1 else value
    if not isinstance(number, int | float):
        found = f"{_size(value):,} values" if isinstance(value, Tensor | np.ndarray) else f"a {type(value).__name__}"
        raise InputError(
            f"`log` takes one number, and '{name}' is {found}. See `log_image`, `log_text` and `log_file`."
        )
    _add(progress, name, float(number))


def _size(values: Tensor | np.ndarray | np.generic) -> int:
    return values.numel() if isinstance(values, Tensor) else values.size


def _add_content(progress: Progress, name: str, kind: str, suffix: str, content: bytes, limit: int) -> None:
    if len(content) > limit:
        raise InputError(f"The {kind} '{name}' is larger than the {limit >> 20} MiB that one may be.")
    _add(progress, name, {"kind": kind, "suffix": suffix, "content": np.frombuffer(content, np.uint8)})
    waiting = sum(len(value["content"]) for value in progress.logged.values() if isinstance(value, dict))
    if progress.logged_bytes + waiting > MOST_BYTES:
        raise InputError(f"With '{name}', this job would log more than {MOST_BYTES >> 30} GiB. Log less often.")


def add_text(progress: Progress, name: str, text: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"`log_text` takes a string, and '{name}' is a {type(text).__name__}.")
    _add_content(progress, name, "text", ".txt", text.encode(errors="replace"), LARGEST_TEXT)


def add_file(progress: Progress, name: str | Path, source: str | Path | bytes | None) -> None:
    if source is None:
        name, source = Path(name).name, name
    suffix = Path(name if isinstance(source, bytes) else source).suffix.lower()
    if not isinstance(source, bytes):
        try:
            with Path(source).open("rb") as file:
                source = file.read(LARGEST_FILE + 1)
        except OSError as error:
            raise InputError(f"`log_file` cannot read {source!s}: {error.strerror}.") from None
    suffix = suffix if re.fullmatch(r"\.[a-z0-9]{1,12}", suffix) else ".bin"
    _add_content(progress, str(name), "file", suffix, source, LARGEST_FILE)


def add_image(progress: Progress, name: str, image: Any) -> None:
    from PIL import Image

    png = io.BytesIO()
    if hasattr(image, "savefig"):
        image.savefig(png, format="png", metadata={"Software": None})
    else:
        (image if isinstance(image, Image.Image) else Image.fromarray(_pixels(name, image))).save(png, format="png")
    _add_content(progress, name, "image", ".png", png.getvalue(), LARGEST_FILE)


def _pixels(name: str, image: Any) -> np.ndarray:
    """Height by width, and by channels if there are several. A batch of images becomes a grid."""
    if isinstance(image, Tensor):
        image = (image.float() if image.is_floating_point() else image).numpy(force=True)
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "biuf":
        raise InputError(f"`log_image` takes a tensor, an array or a figure, and '{name}' is a {type(image).__name__}.")
    shape, channels = image.shape, (1, 3, 4)
    if image.ndim == 2:
        image = image[None, :, :, None]
    elif image.ndim in (3, 4) and shape[-3] in channels:
        image = np.moveaxis(image, -3, -1)
    if image.ndim not in (3, 4) or image.shape[-1] not in channels or not image.size:
        raise InputError(
            f"The image '{name}' has the shape {shape}. Give (height, width), that with 1, 3 or 4 channels before or "
            "after it, or a batch as (images, channels, height, width)."
        )
    if image.size // image.shape[-1] > MOST_PIXELS:
        raise InputError(f"The image '{name}' has more than {MOST_PIXELS:,} pixels.")
    images = _as_bytes(image.reshape(-1, *image.shape[-3:]))
    count, height, width, depth = images.shape
    columns = min(count, max(8, int(count**0.5)))
    images = np.pad(images, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = images.reshape(-1, columns, height, width, depth).swapaxes(1, 2).reshape(-1, columns * width, depth)
    return grid[:, :, 0] if depth == 1 else grid


def _as_bytes(values: np.ndarray) -> np.ndarray:
    """Values from 0 to 1 are shown as they are, and any wider range is shrunk to fit."""
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values.astype(np.float64), nan=0, posinf=0, neginf=0)
    low, high = min(0.0, values.min()), max(1.0, values.max())
    return np.rint((values - low) / (high - low) * 255).astype(np.uint8)


def take_logged(
    member: Member, scores: dict[str, float], storage: StorageConnector
) -> tuple[dict[str, float], list[LoggedFile]]:
    """Stores the files that are waiting. Gives the scores with the logged numbers, and the files' records."""
    logged, member.progress.logged = member.progress.logged, {}
    if taken := logged.keys() & scores.keys():
        raise InputError(f"A callback logs '{min(taken)}', which is one of the job's scores. Choose another name.")
    numbers, files = {}, []
    for name, value in logged.items():
        if isinstance(value, dict):
            key = store(storage, "logs", value["content"].tobytes(), value["suffix"])
            files.append(LoggedFile(job=member.job.id, name=name, kind=value["kind"], key=key))
            member.progress.logged_bytes += len(value["content"])
        else:
            numbers[name] = value
    return scores | numbers, files
