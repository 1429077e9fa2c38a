"""Rectangles on a page, in points from its top left corner as it is displayed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


def around(boxes: Iterable[Box]) -> Box:
    if len(listed := list(boxes)) == 1:
        return listed[0]
    lefts, tops, rights, bottoms = zip(*listed, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


@dataclass(slots=True)
class Span:
    """Words on one line with no wide gap between them: a line of a column, or a cell of a table."""

    text: str
    box: Box
    size: float
    bold: bool = False


@dataclass(frozen=True)
class Block:
    kind: Literal["headline", "paragraph", "table", "image", "header", "footer"]
    text: str  # in a table, a line for each row, with tabs between cells
    box: Box
