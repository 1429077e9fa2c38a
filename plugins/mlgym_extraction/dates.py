"""Dates in folded text, in the languages that the extractors know."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

_MONTH_NAMES = [
    "january jan janvier janv januar enero gennaio janeiro januari",
    "february feb fevrier fevr fev februar febrero febbraio fevereiro februari",
    "march mar mars marz marzo marco maart",
    "april apr avril avr abril aprile",
    "may mai mayo maggio maio mei",
    "june jun juin juni junio giugno junho",
    "july jul juillet juil juli julio luglio julho",
    "august aug aout agosto augustus",
    "september sep sept septembre septiembre settembre setembro",
    "october oct octobre oktober octubre ottobre outubro",
    "november nov novembre noviembre novembro",
    "december dec decembre dezember diciembre dicembre dezembro",
]
MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
YEAR = r"(?<![\d/])(?:19[89]|20[0-4])\d(?!\d)"

_DAY = r"(?P<day>\d{1,2}) ?(?:st|nd|rd|th|er|o|\.)?"
_MONTH = r"(?P<month>[a-z]{3,10})\.?"
# Each of these is matched against the text just before a year.
_BEFORE_YEAR = [
    re.compile(rf"\b{_MONTH} ?{_DAY}(?: ?, ?| )$"),
    re.compile(rf"(?<![\d,]){_DAY}[ -]?(?:day of |of |de )?{_MONTH}(?: de|,)?[ -]?$"),
    re.compile(r"(?<![\d./-])(?P<day>\d{1,2})(?P<mark>[./-])(?P<month>\d{1,2})(?P=mark)$"),
]
_AFTER_YEAR = re.compile(r"[-/年](?P<month>\d{1,2})[-/月](?P<day>\d{1,2})(?!\d)日?")
_ANY_YEAR = re.compile(r"(?:19[89]|20[0-4])\d(?!\d)")
_CHINESE = re.compile(
    "([二一][零〇○九][零〇○一二三四五六七八九]{2})年([一二三四五六七八九十]{1,2})月([一二三四五六七八九十]{1,3})日"
)
_DIGITS = str.maketrans("零〇○一二三四五六七八九", "000123456789")


@dataclass(frozen=True)
class Mention:
    date: date
    start: int
    end: int


def find_dates(text: str) -> list[Mention]:
    """In order. A date such as 03/04/2021 is read day first, unless the text's other dates put the month first."""
    mentions = []
    for year, month, day, start, end in (*_arabic_numerals(text), *_chinese_numerals(text)):
        with suppress(ValueError):
            mentions.append(Mention(date(year, month, day), start, end))
    return sorted(mentions, key=lambda mention: mention.start)


def _arabic_numerals(text: str) -> Iterator[tuple[int, int, int, int, int]]:
    for year in _ANY_YEAR.finditer(text):
        for pattern in _BEFORE_YEAR:
            match = pattern.search(text, max(0, year.start() - 28), year.start())
            if match and (match["month"].isdigit() or match["month"] in MONTHS):
                month, day = MONTHS.get(match["month"]) or int(match["month"]), int(match["day"])
                is_open = match.groupdict().get("mark") == "/" and day <= 12
                if month > 12 or (is_open and _puts_month_first(text)):
                    month, day = day, month
                yield int(year[0]), month, day, match.start(), year.end()
                break
        else:
            if match := _AFTER_YEAR.match(text, year.end()):
                yield int(year[0]), int(match["month"]), int(match["day"]), year.start(), match.end()


@lru_cache(1)
def _puts_month_first(text: str) -> bool:
    """By the dates in digits that can be read only one way, or else by those with a month's name."""
    pairs = [(int(first), int(second)) for first, second in re.findall(r"\b(\d\d?)/(\d\d?)/\d{4}", text)]
    if lead := sum((second > 12) - (first > 12) for first, second in pairs):
        return lead > 0
    before = sum(word in MONTHS for word in re.findall(r"\b([a-z]+)\.? \d\d?, \d{4}", text))
    after = sum(word in MONTHS for word in re.findall(r"\b\d\d?(?:st|nd|rd|th)? ([a-z]+),? \d{4}", text))
    # India writes "March 4, 2021" too, but its digits day first. Its amounts are not in dollars.
    return before > after and "$" in text


def _chinese_numerals(text: str) -> Iterator[tuple[int, int, int, int, int]]:
    def number(word: str) -> int:
        tens, has_ten, ones = word.translate(_DIGITS).rpartition("十")
        return int(tens or 1) * 10 * bool(has_ten) + int(ones or 0) if "十" not in tens else 0

    if "年" in text:
        for match in _CHINESE.finditer(text):
            yield number(match[1]), number(match[2]), number(match[3]), *match.span()
