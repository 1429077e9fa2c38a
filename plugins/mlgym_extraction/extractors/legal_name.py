"""The issuer's legal name, where the first pages give only a brand or an acronym."""

import re
from collections import defaultdict

from mlgym_extraction.extractors.issuer_candidates import REGISTRANT, candidates, spelled_out
from mlgym_extraction.graph import Field
from mlgym_extraction.names import parse
from mlgym_extraction.pdf.document import Document

PAGES = 30
LAST_PAGES = 2  # the imprint, or the signatures
_SURE = 0.9  # a name that an SEC cover gave
_GROUP = {"group", "gruppo", "groupe", "grupo", "holding", "holdings"}


def legal_name(document: Document, short: Field | None) -> Field | None:
    """A glossy report gives it only in its imprint, its statements or the SEC form that is bound into it."""
    name = parse(short.value if short else "")
    acronym = re.fullmatch(r"([A-Z]{3,5})(?:,? \S+)?", short.value) if short and len(name.words) == 1 else None
    if short and (short.confidence > _SURE or (name.forms and not acronym)):
        return None
    brand = tuple(word for word in name.words if word not in _GROUP)
    spellings: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for page in _pages(document):
        text = document.text(page)
        names = spelled_out(acronym[1], text) if acronym else []
        for candidate, score in candidates(text, is_cover=False):
            if score >= REGISTRANT:
                return Field(candidate, _SURE, page)
            full = parse(candidate)
            if brand and not name.forms and full.forms and full.words[: len(brand)] == brand:
                names.append(candidate)
        for spelling in names:
            spellings[parse(spelling).core].append((spelling, page))
    if not short or not spellings:
        return None

    def weight(core: str) -> int:
        """Subsidiaries add words to the brand, so a name that adds none counts far more."""
        words = tuple(word for word in parse(spellings[core][0][0]).words if word not in _GROUP)
        adds_words = len(words) > len(brand) and words[: len(brand)] == brand
        return len(spellings[core]) * (1 if adds_words else 5)

    best, *others = sorted(spellings, key=weight, reverse=True)
    if weight(best) < 3 or (others and weight(best) < 1.5 * weight(others[0])):
        return None
    spelling, page = spellings[best][0]
    return Field(spelling, short.confidence, page)


def _pages(document: Document) -> list[int]:
    last = [] if document.is_scanned else range(max(1, document.pages - LAST_PAGES + 1), document.pages + 1)
    return sorted({*document.first(PAGES, scanned=3), *last})
