"""Sets a table in LaTeX so that it fits the page. It needs only the package booktabs."""

import math
from collections.abc import Iterator
from dataclasses import replace

from mlgym.reports.latex_text import MACROS, latex_text
from mlgym.reports.typeset import Column, Table, display_width

# Widths are in characters.
NARROW = 42  # fits one column of a two-column paper as it is
WIDEST = 88  # fits a page in the smallest type
WIDEST_CELL = 32
LINES_PER_PAGE = 36

_SHRINK = [
    r"\sbox0{\mlgymtable}",
    r"\ifdim\wd0>\linewidth\sbox0{\footnotesize\tabcolsep4pt\mlgymtable}\fi",
    r"\ifdim\wd0>\linewidth\sbox0{\scriptsize\tabcolsep3pt\mlgymtable}\fi",
    r"\ifdim\wd0>\linewidth\sbox0{\ifdefined\resizebox\resizebox{\linewidth}{!}{\usebox0}%",
    r"\else\tiny\tabcolsep2pt\mlgymtable\fi}\fi",
    r"\usebox0",
]


def as_latex(table: Table) -> str:
    """One `table` environment for each page. Columns that do not fit go on in a block below."""
    pages: list[list[str]] = [[]]
    room = LINES_PER_PAGE
    for columns in _blocks(table.filled):
        for part, height in _cut_to_pages(columns):
            if height > room and pages[-1]:
                pages, room = [*pages, []], LINES_PER_PAGE
            pages[-1] += [r"\par\medskip", *_tabular(part)] if pages[-1] else _tabular(part)
            room -= height
    if table.notes:
        if sum(math.ceil(len(note) / WIDEST) for note in table.notes) > room and pages[-1]:
            pages.append([])
        pages[-1] += [r"\par\smallskip\raggedright\footnotesize", *map(_prose, table.notes)]
    if table.title:
        pages[0].insert(0, _caption(table.title))
    return "\n\\clearpage\n".join(map(_environment, pages))


def _environment(lines: list[str]) -> str:
    body = "\n".join(lines)
    macros = [rf"\providecommand{name}{definition}" for name, definition in MACROS.items() if name in body]
    return "\n".join([r"\begin{table}", r"\centering", *macros, body, r"\end{table}"])


def _caption(title: str) -> str:
    text = _prose(title)
    if not any(name in text for name in MACROS):
        return rf"\caption{{{text}}}"
    # The macros are not defined in the list of tables.
    return rf"\caption[{_prose(title.encode('ascii', 'replace').decode())}]{{{text}}}"


def _prose(text: str) -> str:
    return " ".join(latex_text(word, breakable=_width(word) > WIDEST_CELL) for word in text.split(" "))


def _width(text: str) -> int:
    """At its widest, which is where a character has to be printed as its code."""
    return len(text) if text.isascii() else display_width(text) + 8 * latex_text(text).count(r"\mlgymc")


def _column_width(column: Column) -> int:
    return min(WIDEST_CELL, max(map(_width, [column.header, *column.cells]))) + 2


def _blocks(columns: list[Column]) -> list[list[Column]]:
    keys = [column for column in columns if column.key]
    if sum(map(_column_width, columns)) <= WIDEST:
        return [columns] if columns else []
    blocks: list[list[Column]] = [[]]
    for column in columns:
        if not column.key:
            if blocks[-1] and sum(map(_column_width, [*keys, *blocks[-1], column])) > WIDEST:
                blocks.append([])
            blocks[-1].append(column)
    return [keys + block for block in blocks]


def _cut_to_pages(columns: list[Column]) -> Iterator[tuple[list[Column], int]]:
    """Runs of rows, each with its height in lines."""

    def lines(texts: list[str]) -> int:
        return max(1, *(math.ceil(_width(text) / WIDEST_CELL) for text in texts))

    head = lines([column.header for column in columns]) + 2
    start, height = 0, head
    for row in range(len(columns[0].cells)):
        needed = lines([column.cells[row] for column in columns])
        if height + needed > LINES_PER_PAGE and row > start:
            yield [replace(column, cells=column.cells[start:row]) for column in columns], height
            start, height = row, head
        height += needed
    yield [replace(column, cells=column.cells[start:]) for column in columns], height


def _tabular(columns: list[Column]) -> list[str]:
    cells = [[_cell(text) for text in (column.header, *column.cells)] for column in columns]
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*cells, strict=True))
    alignment = "".join("r" if column.numeric else "l" for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    if sum(map(_column_width, columns)) <= NARROW:
        return [*lines, r"\end{tabular}"]
    return [r"\def\mlgymtable{%", *lines, r"\end{tabular}}", *_SHRINK]


def _cell(text: str) -> str:
    if _width(text) <= WIDEST_CELL:
        return latex_text(text)
    return rf"\parbox[t]{{{WIDEST_CELL // 2}em}}{{\raggedright {_prose(text)}\strut}}"
