"""The date that a prospectus bears, by the words before each date. A rule."""

import re
from collections.abc import Iterator

from mlgym_extraction.dates import Mention, find_dates
from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.pdf.document import Document
from mlgym_extraction.text import fold

PAGES = 6
_ITSELF = (
    r"(prospectus|official statement|memorandum|circular|supplement|term ?sheet|final terms|letter of offer|document"
    r"|particulars|prospekt|prospetto|folleto|prospecto)"
)
_LINK = r"[ :,(-]*"
# The first pattern that matches the text before a date gives its score.
_BEFORE = [
    (re.compile(pattern + f"{_LINK}$"), score)
    for pattern, score in [
        (r"(base|accompanying|\(?to( the)?|product|underlying) (prospectus|supplement)[\")]*,? dated( as of)?", 0.2),
        (rf"date of (this|the) ([a-z]+ ){{0,3}}{_ITSELF}( is)?", 1.0),
        (rf"this ([a-z]+ ){{0,3}}{_ITSELF} is dated[a-z, ]{{0,25}}", 1.0),
        (rf"{_ITSELF}[\")]*,? (is )?(dated|date|vom|du|del|de fecha)( as of| on)?", 0.9),
        (r"(签署|簽署|刊發)日期?|en date du|datum|date of publication|publication date", 0.85),
        (r"(on or about|due|maturity( date)?|beginning|commencing|ended|ending|until|through|after|before|from)", 0),
        (
            r"(indenture|agreement|resolution|certificate|ordinance|programme|letter|report)s?[\"),]* dated( as of)?",
            0.1,
        ),
        (r"dated:", 0.75),
        (rf"{_ITSELF}.{{0,45}} as (of|at)|{_ITSELF}", 0.8),
        (r"(trade|pricing|sale) date|filed with the [a-z ]+ on", 0.55),
        (r"(issue|settlement|valuation|redemption|payment|strike|fixing|closing|record|dated) dates?", 0.12),
        (r"dated|date:|as of|as at|effective|valid from", 0.45),
    ]
]
_ALONE = 0.8  # a date that has a line to itself


@extractor("filing_date", when={"document_type": "prospectus"})
def filing_date(document: Document, found: Found) -> Field | None:
    best = None
    for page in document.first(PAGES):
        # The cover counts most, and a title page may come before it.
        weight = 0.92 ** sum(earlier < page for earlier in document.opening)
        for mention, score in _scored(document, page):
            if score * weight > (best.confidence if best else 0.25):
                best = Field(mention.date.isoformat(), min(0.98, score * weight), page)
        if best and best.confidence > 0.7:
            break
    return best


def _scored(document: Document, page: int) -> Iterator[tuple[Mention, float]]:
    text = document.folded(page)
    lines = {fold(line).strip(" .") for line in document.text(page).split("\n") if len(line) < 30}
    for mention in find_dates(text):
        before = text[max(0, mention.start - 90) : mention.start]
        score = next((score for pattern, score in _BEFORE if pattern.search(before)), None)
        at_edge = min(mention.start, len(text) - mention.end) < 300
        if score is None:
            is_alone = text[mention.start : mention.end] in lines
            score = (_ALONE if at_edge else 0.5) if is_alone else 0.3 * (at_edge and page <= document.opening[0])
        elif score == 0.75 and len(text) - mention.end < 300:
            score = 0.85  # higher on a cover, "Dated:" is the day from which bonds bear interest
        yield mention, score
