"""The fiscal year, as the issuer names it. A rule."""

import re
from collections import Counter
from datetime import date, timedelta

from mlgym_extraction.cues import Opening
from mlgym_extraction.dates import YEAR
from mlgym_extraction.extractors.periods import ANNUAL_FORM, QUARTERLY_FORM, period_end
from mlgym_extraction.extractors.report_type import MONTHS
from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.pdf.document import Document

NAMING_PAGES = 30
_REPORT = (
    r"(?:report|review|accounts|bericht|rapport annuel|exercice(?: fiscal)?|esercizio|ejercicio|finanziari[oa]"
    r"|sostenibilita|information|statement|(?:tri|se)mestre(?: de l'exercice| annee| de)?|fiscal(?: year)?|\bfy)"
)
_YEARS = r"(?<!\d)(20[0-4]\d|19[89]\d)(?: ?[/-] ?((?:20)?\d\d))?(?![\d/])"
_TITLED = [
    re.compile(rf"{_REPORT}[ :|-]{{0,3}}{_YEARS}"),
    re.compile(rf"{_YEARS} ?(?:(?:[a-z,&-]+ ){{0,5}}(?:report|review)\b|年度?[^ ]{{0,12}}[报報])"),
]


@extractor("fiscal_year", needs=["report_type"], when={"document_type": ["financial_report", "non_financial_report"]})
def fiscal_year(document: Document, found: Found) -> Field | None:
    head = Opening.of(document).head
    is_financial = found["document_type"].value == "financial_report"
    months = MONTHS.get(found["report_type"].value, 12)
    end = period_end(document) if is_financial else None
    # The year at the head of an interim report may be that of a column for comparison, unless it is called fiscal.
    is_titled = end is None or months == 12 or re.search(r"\b(fiscal|fy) ?(year )?20", head)
    if is_titled and not (ANNUAL_FORM.search(head) or QUARTERLY_FORM.search(head)) and (year := _in_title(head)):
        return Field(year, 0.95, document.opening[0])
    if not is_financial and (years := re.findall(YEAR, _without_laws(document.folded(document.opening[0])[:300]))):
        return Field(int(max(years)), 0.85, document.opening[0])
    return _from_period(document, *end, months) if end else _most_named(document)


def _in_title(text: str) -> int | None:
    matches = [match for pattern in _TITLED if (match := pattern.search(text))]
    if not matches:
        return None
    first, second = min(matches, key=lambda match: match.start()).groups()
    # A year such as 2022/23 goes by its end.
    return int(first) + (second is not None and int(second) % 100 == (int(first) + 1) % 100)


def _from_period(document: Document, end: date, page: int, months: int) -> Field:
    # Years of 52 weeks end a few days before or after a month does.
    year_end = end + timedelta(days=30.4 * (12 - months) - 12)
    if year_end.month > 2:
        return Field(year_end.year, 0.95 if year_end.month == 12 else 0.85, page)
    # A year that ends in January or February is named after its end by some issuers, and after its start by others.
    named: Counter[int] = Counter()
    for number in document.first(NAMING_PAGES, scanned=6):
        named.update(map(int, re.findall(r"\b(?:fiscal(?: year)?|fy) ?(20\d\d)\b", document.folded(number))))
        if named.total() >= 15:
            break
    by_end = named[year_end.year] > named[year_end.year - 1] * (0.9 if months == 12 else 0.4)
    return Field(year_end.year - (not by_end), 0.8 if named else 0.6, page)


def _most_named(document: Document) -> Field | None:
    text = _without_laws(" ".join(map(document.folded, document.opening)))
    votes = Counter(map(int, re.findall(YEAR, text)))
    for pattern in _TITLED:
        for match in pattern.finditer(text):
            votes[int(match[1])] += 3
    if not votes:
        return None
    year = max(year for year, count in votes.items() if count >= 0.7 * max(votes.values()))
    page = next(page for page in document.opening if str(year) in document.folded(page))
    return Field(year, 0.4 + 0.4 * votes[year] / votes.total(), page)


def _without_laws(text: str) -> str:
    """Without the years of laws, and of targets such as 2030."""
    return re.sub(
        r"\b20[345]0\b|(?:act|decree|decreto|lgs|law|legge|directive)\b[^a-z]{0,12}(?:of |del )?\d{4}", "", text
    )
