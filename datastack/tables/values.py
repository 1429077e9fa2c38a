"""One column's cells, read as numbers, categories or text."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datastack.errors import TableError
from datastack.tables import numerals

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "?")
# Among text, these may well be categories.
MISSING_NUMBERS: tuple[str, ...] = (*MISSING, "None", "none", "na", "-", "--", "–", "—", ".")
MISSING_NUMBERS += ("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!")  # a spreadsheet's formulas that gave no value


@dataclass(frozen=True)
class Cells:
    name: str
    values: pa.ChunkedArray
    where: str
    decimal: str | None = None  # None where nothing else in the file shows it
    thousands: str | None = None
    missing: tuple[str, ...] = ()
    first_row: int = 0

    @property
    def is_text(self) -> bool:
        kind = self.values.type
        return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_dictionary(kind)

    def error(self, row: int, problem: str, settings: str = "") -> TableError:
        value = str(self.values[int(row)]) if self.values[int(row)].is_valid else ""
        return TableError(f"{self.where}, data row {self.first_row + row + 1}: {value[:60]!r} {problem}", settings)

    def blank(self) -> np.ndarray:
        if self.is_text:
            codes, values = self.distinct
            return np.array([not value for value in values], dtype=bool)[codes]
        return to_numpy(pc.cast(self.values.is_null(nan_is_null=True), pa.uint8())).view(bool)

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        try:
            text = self.values if self.values.type == pa.string() else self.values.cast(pa.large_string())
            return text.dictionary_encode(null_encoding="encode").combine_chunks()
        except pa.ArrowException:
            raise TableError(f"{self.where} holds {self.values.type}, not single values.", "`drop` it.") from None

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each row's position in a list of trimmed texts, which may repeat."""
        values = [trimmed(value or "") for value in self._encoded.dictionary.to_pylist()]
        return to_numpy(self._encoded.indices), values

    def categories(self, *, exact: bool = False) -> tuple[np.ndarray, tuple[str, ...]]:
        """Each row's position among the sorted categories, or -1. With `exact`, NA and the like are categories."""
        codes, values = self.distinct
        absent = {*(("",) if exact and self.is_text else MISSING), *self.missing}
        names = sorted(set(values) - absent)
        position = {name: index for index, name in enumerate(names)}
        return np.array([position.get(value, -1) for value in values], dtype=np.int32).take(codes), tuple(names)

    def texts(self) -> list[str]:
        codes, values = self.distinct
        return [values[code] for code in codes.tolist()]

    def numbers(self) -> np.ndarray:
        """As float64, with NaN where one is missing."""
        values = self._parsed if self.is_text else self.values
        if pa.types.is_time(values.type):
            values = pc.divide(values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9)
        elif pa.types.is_duration(values.type):
            values = pc.divide(values.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1_000_000.0)
        try:
            numbers = to_numpy(values if values.type == pa.float64() else values.cast(pa.float64(), safe=False))
        except pa.ArrowException:
            raise TableError(f"{self.where} holds {values.type}, not numbers.", "`drop` it.") from None
        stored = np.float32 if values.type == pa.float32() else float
        for marker in self.missing:
            if re.fullmatch(r"-?\d+(\.\d+)?", marker):
                numbers = np.where(numbers == stored(marker), np.nan, numbers)
        return numbers

    @cached_property
    def _parsed(self) -> pa.Array:
        texts = numerals.normalized(self._encoded.dictionary, (*MISSING_NUMBERS, *self.missing))
        return numerals.parsed(texts, self._decimal_mark(texts), self.thousands).take(self._encoded.indices)

    def _decimal_mark(self, texts: pa.Array) -> str:
        """The mark with which all of the distinct `texts` are numbers. Where both fit, commas leave doubt."""

        def first_row(chosen: pa.Array) -> int:
            return pc.index(chosen.take(self._encoded.indices), True).as_py()

        marks = [self.decimal] if self.decimal else [".", ","]
        invalid = {mark: numerals.invalid(texts, mark, self.thousands) for mark in marks}
        best = min(marks, key=lambda mark: invalid[mark].true_count)
        if invalid[best].true_count:
            raise self.error(
                first_row(invalid[best]),
                f"is not a plain number such as 1234{best}5. Correct it.",
                "Or set what applies: `missing` (values that stand for none), `decimal`, `thousands`, or list the "
                "column under `categorical` or `drop`.",
            )
        both_fit = len(marks) == 2 and not any(mask.true_count for mask in invalid.values())
        if both_fit and (row := first_row(pc.match_substring(texts, ","))) >= 0:
            raise self.error(row, *numerals.doubt(self.texts()[row]))
        return best


def trimmed(cell: str) -> str:
    """Without padding, and without the quotes that a space after the delimiter hides from a CSV parser."""
    text = unicodedata.normalize("NFC", cell.strip())
    return text[1:-1] if cell[:1] == " " and text[:1] == text[-1:] == '"' else text


def to_numpy(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Numbers, with NaN for nulls. Arrow's own `to_numpy` would import pandas, which takes longer than most tables."""
    array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if not array.null_count:
        return np.from_dlpack(array)
    return np.asarray(pa.RecordBatch.from_arrays([array], ["values"]).to_tensor(null_to_nan=True))[:, 0]
