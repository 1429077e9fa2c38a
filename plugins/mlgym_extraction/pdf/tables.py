"""Finds tables: runs of lines that each have several cells."""

import re

from mlgym_extraction.pdf.boxes import Block, Span, around

_NUMBER = re.compile(r"[-–—(+$€£ ]*\d[\d.,%)/ -]*|[-–—$€£]")
_MARKER = re.compile(r"[^\w$€£]|\(?\w{1,2}[.)]|\(\w{1,4}\)|o")  # of a list's item
Row = list[Span]


def rows_of(spans: list[Span]) -> list[Row]:
    """Spans that share a line, from left to right. A list's marker joins its item."""
    rows: list[Row] = []
    for span in sorted(spans, key=lambda span: span.box.bottom):
        if rows and span.box.bottom - rows[-1][0].box.bottom < 0.4 * min(span.size, rows[-1][0].size):
            rows[-1].append(span)
        else:
            rows.append([span])
    return [_join_markers(sorted(row, key=lambda span: span.box.left)) if len(row) > 1 else row for row in rows]


def split_tables(rows: list[Row]) -> tuple[list[Block], list[Span]]:
    """The tables, and the spans that are in none."""
    runs: list[list[int]] = []
    for index, row in enumerate(rows):
        if _has_cells(row):
            if runs and _continues(rows, runs[-1][-1], index):
                runs[-1].append(index)
            else:
                runs.append([index])
    ranges = [range(run[0], run[-1] + 1) for run in runs if len(run) > 1]
    tables = [_table([rows[index] for index in lines]) for lines in ranges]
    taken = {index for lines in ranges for index in lines}
    return tables, [span for index, row in enumerate(rows) if index not in taken for span in row]


def _join_markers(row: Row) -> Row:
    joined = row[:1]
    for span in row[1:]:
        last = joined[-1]
        gap = (span.box.left - last.box.right) / span.size
        is_item = gap < 4 and _MARKER.fullmatch(last.text) and not _NUMBER.fullmatch(span.text)
        if gap < 0.5 or is_item or last.text in "$€£":
            joined[-1] = Span(f"{last.text} {span.text}", around([last.box, span.box]), span.size, span.bold)
        else:
            joined.append(span)
    return joined


def _is_prose(span: Span) -> bool:
    return len(span.text) > 24 and span.text.count(" ") > 2


def _has_cells(row: Row) -> bool:
    if len(row) < 2:
        return False
    prose = sum(map(_is_prose, row))
    return prose == 0 or (prose == 1 and (len(row) > 3 or bool(_NUMBER.fullmatch(row[-1].text))))


def _continues(rows: list[Row], last: int, index: int) -> bool:
    """A table goes on over a subheading or a wrapped label, but not over a paragraph or a wide space."""
    between = [span for row in rows[last + 1 : index] for span in row]
    gap = rows[index][0].box.top - rows[last][0].box.bottom
    is_near = gap < (2.2 + 1.8 * len(between)) * rows[index][0].size
    return is_near and len(between) <= 2 and all(len(span.text) < 90 for span in between)


def _table(rows: list[Row]) -> Block:
    text = "\n".join("\t".join(span.text for span in row) for row in rows)
    return Block("table", text, around(span.box for row in rows for span in row))
