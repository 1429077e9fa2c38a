"""Sets a table for a terminal, for Markdown or for a notebook. Whatever the cells hold stays text."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

GAP = "  "
PROSE_WIDTH = 100


@dataclass(frozen=True)
class Column:
    header: str
    cells: list[str]
    numeric: bool = False
    key: bool = False  # names the row, so it is repeated when a table is cut in parts
    optional: bool = False  # left out where it does not fit


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    notes: list[str] = field(default_factory=list)

    @property
    def filled(self) -> list[Column]:
        return [column for column in self.columns if any(column.cells)]


def printable(text: str) -> str:
    """Spells out what would move the cursor, colour the terminal or turn the text around."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_text(table: Table, width: int) -> str:
    """Columns that do not fit go on in another block below, so that no number is cut or wrapped."""
    keys: list[list[str]] = []
    blocks: list[list[list[str]]] = [[]]
    for column in table.filled:
        lines = _padded(column, printable, "─")
        used = sum(display_width(placed[0]) + len(GAP) for placed in keys + blocks[-1])
        if column.key:
            keys.append(lines)
        elif used + display_width(lines[0]) <= width or not blocks[-1]:
            blocks[-1].append(lines)
        elif not column.optional:
            blocks.append([lines])
    parts = ["\n".join(GAP.join(cells).rstrip() for cells in zip(*keys, *block, strict=True)) for block in blocks]
    parts.append("\n".join(_wrapped(note, width, "  ") for note in table.notes))
    return "\n\n".join(filter(None, [_wrapped(table.title, width, ""), *parts]))


def as_markdown(table: Table) -> str:
    columns = [_padded(column, markdown_text, "-") for column in table.filled]
    for lines, column in zip(columns, table.filled, strict=True):
        lines[1] = "-" * max(2, len(lines[1]) - 1) + (":" if column.numeric else "-")
    body = "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    notes = "\n".join(f"- {markdown_text(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [table.title and f"**{markdown_text(table.title)}**", body, notes]))


def as_html(table: Table) -> str:
    def element(tag: str, text: str, numeric: bool = False) -> str:
        return f'<{tag} style="text-align: {"right" if numeric else "left"}">{html.escape(printable(text))}</{tag}>'

    columns = [
        [element("th", column.header, column.numeric), *(element("td", cell, column.numeric) for cell in column.cells)]
        for column in table.filled
    ]
    header, *rows = ["<tr>" + "".join(cells) + "</tr>" for cells in zip(*columns, strict=True)] or [""]
    parts = [element("h4", table.title)] if table.title else []
    parts += [f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>"] if header else []
    parts += [element("p", note) for note in table.notes]
    # These classes keep a notebook from reading text between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>' if parts else ""


def _padded(column: Column, escape: Callable[[str], str], rule: str) -> list[str]:
    """The header, a rule and the cells, all of one width."""
    texts = [escape(text) for text in (column.header, *column.cells)]
    widths = list(map(display_width, texts))
    widest = max(widths)
    pad = str.rjust if column.numeric else str.ljust
    header, *cells = (pad(text, widest + len(text) - width) for text, width in zip(texts, widths, strict=True))
    return [header, rule * widest, *cells]


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _wrapped(text: str, width: int, indent: str) -> str:
    return textwrap.fill(
        printable(text),
        min(width, PROSE_WIDTH),
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


# An underscore within a word marks nothing up, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
