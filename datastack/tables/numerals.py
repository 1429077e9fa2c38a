"""Numbers that are written as text, with a decimal point or comma, and perhaps with separators of thousands."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f"
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,200
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋", "0123456789.,-+")
# Booleans, and the negative numbers of accountants: (5) and 5-.
_REWRITTEN = {"^true$": "1", "^false$": "0", r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$": r"-\1\2"}


def normalized(texts: pa.Array, missing: Sequence[str]) -> pa.Array:
    """In lower case and without padding, with null for a missing value, and with ordinary digits and signs."""
    texts = pc.utf8_lower(pc.utf8_trim(pc.utf8_trim_whitespace(texts.cast(pa.large_string())), '"'))
    is_missing = pc.is_in(texts, pa.array([marker.lower() for marker in missing], texts.type))
    texts = pc.replace_substring(pc.if_else(is_missing, None, texts), "−", "-")
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pa.array([text and text.translate(_FULL_WIDTH) for text in texts.to_pylist()], texts.type)
    for pattern, replacement in _REWRITTEN.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def invalid(texts: pa.Array, decimal: str, thousands: str | None) -> pa.Array:
    """Which texts are no number when read with these marks."""
    point = re.escape(decimal)
    first_digit = r"\d" if thousands else "[1-9]"  # 0,125 is a fraction, unless the settings say otherwise
    whole = rf"(\d+|{first_digit}\d{{0,2}}({_separator(decimal, thousands)}\d{{3}})+)"
    valid = pc.match_substring_regex(texts, rf"^[-+]?({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?$")
    return pc.invert(valid.fill_null(True))


def parsed(texts: pa.Array, decimal: str, thousands: str | None) -> pa.Array:
    plain = pc.replace_substring_regex(texts, _separator(decimal, thousands), "")
    return pc.replace_substring(plain, decimal, ".").cast(pa.float64())


def _separator(decimal: str, thousands: str | None) -> str:
    if thousands is None:
        return f"[{OTHER_MARK[decimal]}'’{_SPACES}]"
    return f"[{_SPACES if thousands == ' ' else thousands}]"


def decimal_mark_in(cells: str) -> str | None:
    """The decimal mark that some of these cells, one on each line, leave no doubt about."""
    for mark, other in OTHER_MARK.items():
        point, separator = re.escape(mark), re.escape(other)
        grouped = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"
        number = rf"(?:\d*|{grouped}){point}\d+(?:[eE][-+]?\d+)?|{grouped}{separator}\d{{3}}"
        found = re.finditer(rf"^ *[-+]?({number}) *$", cells, re.MULTILINE)
        if any(not _EITHER_WAY.fullmatch(match[1]) for match in found):
            return mark
    return None


def doubt(number: str) -> tuple[str, str]:
    """The problem with a number such as 1,200, and the settings that solve it."""
    mark = number[-4]
    return (
        f"could be a fraction or a whole number. Write it as {number}0, or all such numbers like "
        f"{number.replace(mark, '')}.",
        f"Or set `decimal: '{mark}'` or `thousands: '{mark}'`.",
    )
