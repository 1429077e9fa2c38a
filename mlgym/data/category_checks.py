"""Refuses categories and classes that are probably mistakes in the file."""

import numpy as np

from datastack.errors import TableError
from datastack.tables import Cells, Table
from mlgym.data.columns import loose_category

INFERRED_CATEGORIES = 200


def check_categories(cells: Cells, rows: int, advice: str) -> None:
    names = set(cells.distinct[1])
    if len(names) > max(20, min(INFERRED_CATEGORIES, rows // 2)):
        raise TableError(
            f"{cells.where} has {len(names):,} different values in {rows:,} rows, as names or free text do. "
            f"Say what it is: {advice}."
        )
    spelling: dict[str | float, str] = {}
    for name in cells.categories()[1]:
        if (other := spelling.setdefault(loose_category(name), name)) != name:
            raise TableError(
                f"{cells.where} holds both '{other}' and '{name}'. Spell them alike or, if they do differ, list the "
                "column under `categorical`."
            )


def check_no_stray_class(cells: Cells) -> None:
    """One mistyped label would turn a binary task, and with it every metric, into another."""
    codes, names = cells.categories()
    counts = np.bincount(codes + 1, minlength=len(names) + 1)[1:]
    if (counts > 1).sum() == 2 and counts.min() == 1 and len(codes) >= 20:
        raise cells.error(
            int(np.argmax(codes == counts.argmin())),
            "is the only row of its class, beside two common ones. Correct it.",
            "If it is a class, list the target under `categorical`.",
        )


def check_no_swallowed_rows(cells: Cells, source: Table) -> None:
    """Two stray quotes make one valid cell of all that lies between them."""
    codes, values = cells.distinct
    delimiter = source.format.delimiter
    for index, value in enumerate(values):
        if delimiter and "\n" in value and value.count(delimiter) >= max(1, len(source.names) - 1):
            raise cells.error(
                int(np.argmax(codes == index)),
                "runs over several lines that look like rows. Look for a stray quote.",
                "Or list the column under `text` or `drop`.",
            )
