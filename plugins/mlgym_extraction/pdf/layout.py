"""Groups a page's spans into blocks, names their kinds, and puts them in reading order."""

from collections import Counter
from dataclasses import replace

from mlgym_extraction.pdf.boxes import Block, Box, Span, around
from mlgym_extraction.pdf.tables import Row, rows_of, split_tables

MARGIN = 0.09  # the share of a page's height, at either end, where a header or footer can be
_SLACK = 3  # points by which the boxes of neighbouring lines may overlap
_SMALLEST_IMAGE = 12  # points; smaller ones are rules and bullets


def blocks_of(spans: list[Span], images: list[Box], height: float) -> list[Block]:
    sizes: Counter[int] = Counter()
    for span in spans:
        sizes[round(span.size)] += len(span.text)
    body_size = max(sizes, key=sizes.__getitem__, default=0)
    rows = rows_of(spans)
    header = _margin_rows(rows, [row[0].box.bottom for row in rows], height, body_size)
    rest = rows[len(header) :][::-1]
    footer = _margin_rows(rest, [height - row[0].box.top for row in rest], height, body_size)[::-1]
    tables, loose = split_tables(rows[len(header) : len(rows) - len(footer)])
    pictures = [box for box in images if min(box.right - box.left, box.bottom - box.top) >= _SMALLEST_IMAGE]
    # An image behind the text would leave no gap to order the blocks by.
    behind = [box for box in pictures if any(_contains(box, span.box) for span in spans)]
    body = tables + [_text_block(lines, body_size) for lines in _paragraphs(loose)]
    body += [Block("image", "", box) for box in pictures if box not in behind]
    return [
        *(replace(_text_block(row, body_size), kind="header") for row in header),
        *(Block("image", "", box) for box in behind),
        *_reading_order(body),
        *(replace(_text_block(row, body_size), kind="footer") for row in footer),
    ]


def _margin_rows(rows: list[Row], depths: list[float], height: float, body_size: float) -> list[Row]:
    """The first rows, if they are small, near the page's edge and set apart. `depths` are distances from that edge."""
    count = 0
    for index, (row, depth) in enumerate(zip(rows[:3], depths, strict=False)):
        if depth > MARGIN * height or row[0].size > 1.15 * body_size:
            break
        if index + 1 == len(rows) or depths[index + 1] - depth > 1.9 * rows[index + 1][0].size:
            count = index + 1
    return rows[:count]


def _contains(outer: Box, inner: Box) -> bool:
    return outer.left <= inner.left < outer.right and outer.top <= inner.top < outer.bottom


def _paragraphs(spans: list[Span]) -> list[list[Span]]:
    """Each span, from the top down, joins the paragraph that ends just above it in the same type."""
    paragraphs: list[list[Span]] = []
    for span in spans:
        for lines in paragraphs[:-9:-1]:
            last = lines[-1]
            is_below = span.box.top - last.box.bottom < 0.55 * span.size and span.box.bottom > last.box.bottom
            overlaps = span.box.left < last.box.right and last.box.left < span.box.right
            if is_below and overlaps and span.bold == last.bold and 0.8 < span.size / last.size < 1.25:
                lines.append(span)
                break
        else:
            paragraphs.append([span])
    return paragraphs


def _text_block(lines: list[Span], body_size: float) -> Block:
    text = " ".join(line.text for line in lines)
    text = " ".join(text.replace("\ufffe ", "").replace("\x02 ", "").replace("\ufffe", "-").split())
    stands_out = lines[0].size > 1.2 * body_size or lines[0].bold or (text.isupper() and len(text) > 5)
    is_headline = stands_out and len(lines) <= 3 and len(text) < 160 and any(map(str.isalpha, text))
    return Block("headline" if is_headline else "paragraph", text, around(line.box for line in lines))


def _reading_order(blocks: list[Block]) -> list[Block]:
    """A recursive cut along empty strips: into columns where there are some, and else into bands."""
    if len(blocks) < 2:
        return blocks
    if len(parts := _cut(blocks, axis=0)) == 1:
        parts = []
        for band in _cut(blocks, axis=1):
            # Paragraphs of two columns may end at the same height, which is no reason to read across.
            if parts and len(_cut(parts[-1], axis=0)) > 1 and len(_cut(parts[-1] + band, axis=0)) > 1:
                parts[-1] += band
            else:
                parts.append(band)
    if len(parts) == 1:
        return sorted(blocks, key=lambda block: (block.box.top, block.box.left))
    return [block for part in parts for block in _reading_order(part)]


def _cut(blocks: list[Block], axis: int) -> list[list[Block]]:
    parts: list[list[Block]] = []
    reach = float("-inf")
    for block in sorted(blocks, key=lambda block: block.box[axis]):
        if not parts or block.box[axis] > reach - _SLACK:
            parts.append([])
        parts[-1].append(block)
        reach = max(reach, block.box[axis + 2])
    if axis == 0 and not _side_by_side(parts):
        return [blocks]
    return parts


def _side_by_side(columns: list[list[Block]]) -> bool:
    """A centred title above a short line is no column."""
    boxes = [around(block.box for block in column) for column in columns]
    return min(box.bottom for box in boxes) - max(box.top for box in boxes) > _SLACK
