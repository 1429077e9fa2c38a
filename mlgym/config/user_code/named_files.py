"""Finds the files that code names. Native readers, such as Arrow's and safetensors', open them unobserved."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlgym.config.user_code.sources import is_users

_NATIVE_FORMATS = (
    *(".safetensors", ".pt", ".pth", ".bin", ".onnx", ".gguf", ".model"),
    *(".parquet", ".feather", ".arrow", ".h5", ".hdf5", ".nc"),
)
_FILE_NAME = re.compile(r"[^\n\0]*\.[A-Za-z]\w{0,11}")


def named_files(texts: Collection[str], starts: Collection[Path]) -> list[str]:
    """Absolute paths, of files that may not exist. Each text may be a file, a folder, or the end of a file's name."""
    texts = [os.path.expanduser(text) for text in texts if text.strip("./") and "\0" not in text]  # noqa: PTH111
    named_folders = {start / text for start in starts for text in texts if os.path.isdir(start / text)}  # noqa: PTH112
    folders = {*starts, *named_folders}
    names = [text for text in texts if _FILE_NAME.fullmatch(text)]
    paths = {folder / name for folder in folders for name in names}
    for folder in named_folders:  # as for `from_pretrained`
        paths.update(_ending_in(folder, _NATIVE_FORMATS))
    # An f-string such as f"{name}.parquet" leaves only its end.
    if endings := tuple(name for name in names if name.endswith(_NATIVE_FORMATS) and name[0] in "._-"):
        for folder in folders:
            paths.update(_ending_in(folder, endings))
    files = (os.path.normpath(path) for path in paths if not os.path.isdir(path))  # noqa: PTH112
    return sorted(file for file in files if not file.endswith(".py") and is_users(file))


def texts_in(setting: Any) -> Iterator[str]:
    if isinstance(setting, str) and len(setting) < 256:
        yield setting
    elif isinstance(setting, dict | list):
        for item in setting.values() if isinstance(setting, dict) else setting:
            yield from texts_in(item)


def top_level_texts(source: Path) -> list[str]:
    """The strings that a module uses as it is imported."""
    with suppress(SyntaxError, ValueError):
        constants = compile(source.read_bytes(), source, "exec", dont_inherit=True).co_consts
        return [constant for constant in constants if isinstance(constant, str) and len(constant) < 256]
    return []


def _ending_in(folder: Path, endings: tuple[str, ...]) -> Iterator[Path]:
    with suppress(OSError):
        yield from (path for path in folder.iterdir() if path.name.endswith(endings))
