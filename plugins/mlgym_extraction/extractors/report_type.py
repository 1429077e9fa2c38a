"""Which part of the fiscal year a financial report covers."""

import re

from mlgym_extraction import classifier
from mlgym_extraction.cues import Cues, Opening
from mlgym_extraction.extractors.periods import (
    ANNUAL_FORM,
    QUARTERLY_FORM,
    months_into_year,
    period_end,
    spans,
    statement_spans,
)
from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.pdf.document import Document

MONTHS = {"q1": 3, "half_year": 6, "q3": 9, "year_end": 12}
_TITLES = {
    "q1": r"\b(q1|1q|t1)\b|(first|1 ?st) quarter|(premier|1 ?er|primer|primo|primeiro) trimestre|(erstes|1\.) quartal"
    r"|第一季",
    "half_year": r"\b(q2|2q|h1|1h|s1)\b|(second|2 ?nd) quarter|half[- ]?year|first half|semi-?annual|appendix 4d"
    r"|(premier|1 ?er|primer|primo) semestre|semestr(iel|al)|(deuxieme|2 ?(eme|e)|segundo) trimestre|halbjahr"
    r"|半年|中期[报報]告",
    "q3": r"\b(q3|3q|t3|9m)\b|(third|3 ?rd) quarter|(troisieme|3 ?(eme|e)|tercer|terzo|terceiro) trimestre"
    r"|(drittes|3\.) quartal|第三季",
    "year_end": r"(?<!semi-)(?<!semi)annual (financial |integrated )?(report|accounts|review)|report (and|&) accounts"
    r"|years? ended|\b(q4|4q)\b|(fourth|4 ?th) quarter|appendix 4e|registration document|integrated report"
    r"|rapport (financier )?annuel|comptes annuels|exercice (clos|fiscal)|etats financiers (annuels|de synthese)"
    r"|segundo semestre|geschaftsbericht|jahres(abschluss|bericht)|annuale|bilancio|informe anual|cuentas anuales"
    r"|jaarverslag|(?<!半)年度?[报報]",
}
_INTERIM = re.compile(r"interim|quarter|trimestr|semestr|quartal|zwischen|intermedi|unaudited")


def evidence(document: Document) -> dict[str, float]:
    return _evidence_and_page(document)[0]


def _evidence_and_page(document: Document) -> tuple[dict[str, float], int]:
    opening, page = Opening.of(document), document.opening[0]
    scores = dict.fromkeys(MONTHS, 0.0)
    is_quarterly = QUARTERLY_FORM.search(opening.head)
    if not is_quarterly and ANNUAL_FORM.search(opening.head):
        return scores | {"year_end": 2.0}, page
    if not is_quarterly:
        scores = {name: Cues({title: 1.0}).title(opening) for name, title in _TITLES.items()}
        # Every interim report has the last three months, so only a longer span in the title tells.
        if (longest := max(spans(opening.head), default=3)) > 3:
            scores[_named(longest)] += 1.0
        if scores["year_end"] > 0.8 and not _INTERIM.search(opening.head):
            scores["year_end"] += 0.6
        if max(scores.values()) > 1.2:
            return scores, page
    counts, by_page = statement_spans(document)
    end = period_end(document)
    is_interim = is_quarterly or _INTERIM.search(opening.headings) or counts.total() > counts[12] + 1
    if counts and is_interim:
        longer = max((6, 9), key=lambda months: counts[months])
        months = longer if counts[longer] > counts[3] / 5 else 3
        if months == 3 and not is_quarterly and end:
            # The first quarter shows the last year for comparison, and the fourth shows its own.
            shows_year = counts[12] or scores["year_end"]
            months = months_into_year(document, end[0], max(by_page)) or (12 if shows_year else 3)
        scores[_named(months)] += 2.0 if is_quarterly else 0.9
        return scores, max(by_page, key=by_page.__getitem__)
    if not is_interim:
        scores["year_end"] += 0.35
    # Without other evidence, the fiscal year is taken to be the calendar year.
    if end and (end[0].month % 3 == 0 or is_quarterly):
        scores[_named(max(3, round(end[0].month / 3) * 3))] += 0.45
    return scores, page


def _named(months: int) -> str:
    return next(name for name, length in MONTHS.items() if length == months)


@extractor("report_type", when={"document_type": "financial_report"})
def report_type(document: Document, found: Found) -> Field | None:
    scores, page = _evidence_and_page(document)
    if not any(scores.values()):
        return None
    return Field(*classifier.classify("report_type", scores, document.settings.weights), page)
