"""Dates, as days since 1970."""

import re
import warnings

import numpy as np
import pyarrow as pa

from datastack.errors import DatastackError, TableError
from datastack.tables.values import MISSING_NUMBERS, Cells, to_numpy

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|(19|20)\d\d-[01]\d|\d{{1,2}}\.?[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} (\d{{1,2}},? )?\d{{4}})(,?[ T]\d{{1,2}}:\d\d.*)?",
    re.IGNORECASE,
)
ISO = "ISO8601"


def is_date(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def days(cells: Cells, preferred: str | None = None) -> tuple[np.ndarray, str | None]:
    """The dates, and the format that they were spelled in. `preferred` settles whether day or month comes first."""
    if is_date(cells.values.type):
        microseconds = cells.values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return to_numpy(microseconds.cast(pa.float64(), safe=False)) / 86_400e6, preferred
    import pandas as pd

    codes, values = cells.distinct
    absent = {*MISSING_NUMBERS, *cells.missing}
    present = np.array([value not in absent for value in values])
    if not present.any():
        return np.full(len(codes), np.nan), preferred
    first = values[int(present.argmax())]
    readings, failed = {}, present
    for spelling in dict.fromkeys(filter(None, [preferred, *_spellings(first)])):
        try:
            dates = pd.to_datetime(pd.Series(values).where(present), format=spelling, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise DatastackError(f"`date_format` is not valid: {error}") from None
        reading = ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(np.float64)
        unread = present & np.isnan(reading)
        if not unread.any():
            readings[spelling] = reading
        elif unread.sum() < failed.sum():
            failed = unread
    if not readings:
        raise cells.error(
            int(failed[codes].argmax()),
            "cannot be read as a date. Write all dates alike, such as 2024-12-31.",
            "Or set `date_format` (such as '%d.%m.%y'), or list the column under `categorical` or `drop`.",
        )
    spelling, reading = next(iter(readings.items()))
    if spelling != preferred and not all(np.array_equal(reading, other, equal_nan=True) for other in readings.values()):
        choices = " or ".join(f"'{choice}'" for choice in readings)
        raise TableError(
            f"{cells.where}: in dates such as '{first}', day or month may come first. Write them like 2024-12-31.",
            f"Or set `date_format` to {choices}.",
        )
    return reading[codes], spelling


def _spellings(example: str) -> list[str | None]:
    from pandas.tseries.api import guess_datetime_format

    if re.match(r"\d{4}[-/.]", example):
        return [ISO]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns when the example rules out the order that was asked for
        guesses = [guess_datetime_format(example, dayfirst=order) for order in (True, False)]
    # May is its own abbreviation.
    return guesses + [guess.replace("%B", "%b") for guess in guesses if guess]
