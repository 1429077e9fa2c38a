"""One column's cells, read as numbers, categories or text."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datastack.errors import TableError

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "?")
MISSING_NUMBERS = (*MISSING, "None", "none", "na", "-", "--", "–", "—", ".")  # these may well be categories


@dataclass(frozen=True)
class Cells:
    name: str
    values: pa.ChunkedArray
    where: str
    decimal: str = "."
    thousands: str | None = None
    missing: tuple[str, ...] = ()

    @property
    def is_text(self) -> bool:
        kind = self.values.type
        return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_dictionary(kind)

    def error(self, row: int, problem: str, settings: str = "") -> TableError:
        value = str(self.values[int(row)]) if self.values[int(row)].is_valid else ""
        return TableError(f"{self.where}, data row {row + 1}: {value[:60]!r} {problem}", settings)

    def blank(self) -> np.ndarray:
        if self.is_text:
            codes, values = self.distinct
            return np.array([not value for value in values], dtype=bool)[codes]
        return to_numpy(pc.cast(self.values.is_null(nan_is_null=True), pa.uint8())).view(bool)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each row's position in a list of trimmed texts, which may repeat."""
        try:
            text = self.values if self.values.type == pa.string() else self.values.cast(pa.large_string())
            encoded = text.dictionary_encode(null_encoding="encode").combine_chunks()
        except pa.ArrowException:
            raise TableError(f"{self.where} holds {self.values.type}, not single values.", "`drop` it.") from None
        values = [trimmed(value or "") for value in encoded.dictionary.to_pylist()]
        return to_numpy(encoded.indices), values

    def categories(self, *, exact: bool = False) -> tuple[np.ndarray, tuple[str, ...]]:
        """Each row's position among the sorted categories, or -1. With `exact`, NA and the like are categories."""
        codes, values = self.distinct
        absent = {*(("",) if exact and self.is_text else MISSING), *self.missing}
        names = sorted(set(values) - absent)
        position = {name: index for index, name in enumerate(names)}
        for index, value in enumerate(values):
            if "\n" in value:
                row, settings = int(np.argmax(codes == index)), "Or list the column under `text` or `drop`."
                raise self.error(row, "runs over several lines. Put it on one.", settings)
        return np.array([position.get(value, -1) for value in values], dtype=np.int32).take(codes), tuple(names)

    def texts(self) -> list[str]:
        codes, values = self.distinct
        return [values[code] for code in codes.tolist()]

    def numbers(self) -> np.ndarray:
        """As float64, with NaN where one is missing."""
        values = self._parsed() if self.is_text else self.values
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

    def _parsed(self) -> pa.ChunkedArray:
        text = pc.utf8_lower(pc.utf8_trim(pc.utf8_trim_whitespace(self.values.cast(pa.large_string())), '"'))
        markers = pa.array([marker.lower() for marker in (*MISSING_NUMBERS, *self.missing)], text.type)
        text = pc.replace_substring(pc.if_else(pc.is_in(text, markers), None, text), "−", "-")
        text = pc.replace_substring_regex(pc.replace_substring_regex(text, "^true$", "1"), "^false$", "0")
        point, whole = re.escape(self.decimal), r"\d+"
        if self.thousands:
            group = "[ \u00a0\u202f]" if self.thousands == " " else f"[{self.thousands}]"
            whole = rf"(\d+|\d{{1,3}}({group}\d{{3}})+)"
        valid = pc.match_substring_regex(text, rf"^[-+]?({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?$")
        if (row := pc.index(valid, False).as_py()) >= 0:
            raise self.error(
                row,
                f"is not a plain number such as 1234{self.decimal}5. Correct it.",
                "Or set what applies: `missing` (values that stand for none), `decimal`, `thousands`, or list the "
                "column under `categorical` or `drop`.",
            )
        if self.thousands:
            text = pc.replace_substring_regex(text, group, "")
        return pc.replace_substring(text, self.decimal, ".")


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
