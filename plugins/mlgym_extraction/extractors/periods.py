"""The period that a financial report covers: how long it is, and when it ends."""

import re
from collections import Counter
from datetime import date

from mlgym_extraction.cues import Opening
from mlgym_extraction.dates import find_dates
from mlgym_extraction.pdf.document import Document

ANNUAL_FORM = re.compile(r"form (10-?k|20-f|40-f|11-k)\b|annual report (pursuant|under)")
QUARTERLY_FORM = re.compile(r"form 10-?q\b|quarterly report (pursuant|under)")
STATEMENT_PAGES = 12
_COUNTS = {
    3: "three|0?3|twelve(?=[ -]week)|1[2346](?=[ -]week)|thirteen|sixteen|trois|drei|tre|tres",
    6: "six|0?6|2[4-8](?=[ -]week)|twenty[ -](?:four|six|seven|eight)|sechs|sei|seis",
    9: "nine|0?9|(?:36|39|40)(?=[ -]week)|thirty[ -](?:six|nine)|forty|neuf|neun|nove|nueve",
    12: "twelve(?=[ -]month)|12(?=[ -]month)|5[23](?=[ -]week)|fifty[ -](?:two|three)|douze",
}
_SPAN = re.compile(
    r"\b(?:" + "|".join(f"(?P<m{months}>{words})" for months, words in _COUNTS.items()) + r")"
    r"(?:[ -](?:fiscal )?(?:month|week)s?(?: periods?)? (?:end|to\b|period|of 20)"
    r"| (?:premiers )?(?:mois|monate|mesi|meses))"
)
_QUARTERS = {"two quarters ended": 6, "three quarters ended": 9}
_ENDED = re.compile(r"(ended|ending|\bend|as (at|of)|\bto|clos le|\bau|\bal|zum|截至)( on| the)?:? ?$")


def spans(text: str) -> Counter[int]:
    """How often the text names a period of 3, 6, 9 or 12 months."""
    counts = Counter(int(str(match.lastgroup)[1:]) for match in _SPAN.finditer(text))
    for phrase, months in _QUARTERS.items():
        counts[months] += text.count(phrase)
    return +counts


def statement_spans(document: Document) -> tuple[Counter[int], dict[int, int]]:
    """The periods named up to the first statements, and how many each page that was read names."""
    counts: Counter[int] = Counter()
    by_page = {}
    for page in document.first(STATEMENT_PAGES, scanned=6):
        found = spans(document.folded(page))
        counts, by_page[page] = counts + found, found.total()
        if counts[6] + counts[9] >= 2 or sum(map(bool, by_page.values())) >= 4:
            break
    return counts, by_page


def period_end(document: Document) -> tuple[date, int] | None:
    """The end of the reported period, and its page."""
    votes: Counter[date] = Counter()
    pages: dict[date, int] = {}
    head = Opening.of(document).head
    is_form = ANNUAL_FORM.search(head) or QUARTERLY_FORM.search(head)
    for page in document.opening:
        text = document.folded(page)
        for mention in find_dates(text):
            before = text[max(0, mention.start - 30) : mention.start]
            if is_form and re.search(r"(period|year|quarter) end(ed|ing)", before):
                return mention.date, page
            if mention.date.day >= 28 or "ended" in before:
                in_title = page == document.opening[0] and mention.start < 300
                votes[mention.date] += 1 + bool(_ENDED.search(before)) + 2 * in_title
                pages.setdefault(mention.date, page)
    if not votes:
        return None
    # Earlier periods are named about as often, for comparison. A later date is named seldom.
    end = max(day for day, count in votes.items() if count >= 0.4 * max(votes.values()))
    return end, pages[end]


def months_into_year(document: Document, end: date, last_page: int) -> int | None:
    """From the last year's end, which an interim balance sheet shows for comparison."""
    votes: Counter[int] = Counter()
    for page in range(1, last_page + 1):
        for mention in find_dates(document.folded(page)):
            months = round((end - mention.date).days / 30.4)
            if months in (3, 6, 9) and mention.date.day >= 25:
                votes[months] += 1
    return next((months for months, count in votes.most_common(1) if count >= 2), None)
