"""The user's own images."""

from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le, Len

import datastack
from mlgym.core.registry import register
from mlgym.data.source import Data

Pixels = Annotated[int, Ge(1)]


@register("data", "images", earlier_defaults={"background": None})
def images(
    path: Path,
    size: Pixels | Annotated[list[Pixels], Len(2, 2)] | None = None,
    channels: Literal[1, 3] | None = None,
    in_memory: bool = False,
    background: Annotated[int, Ge(0), Le(255)] | None = 128,
) -> Data:
    """Images in one folder for each class, optionally under train/, val/ and test/. Values run from 0 to 1.

    `size` (a side, or height and width) is needed where the images differ in size. Each batch is read from disk,
    unless `in_memory` is set. `background` is the grey level behind transparent pixels; null ignores transparency.
    """
    from datastack.images import image_folder

    if isinstance(size, int):
        size = [size, size]
    sides = None if size is None else (size[0], size[1])
    rows, splits = image_folder(path, sides, channels, background)
    rows_to_use = datastack.in_memory(rows) if in_memory else rows
    return Data(rows_to_use, splits=splits, reader={"kind": "images", "background": background})
