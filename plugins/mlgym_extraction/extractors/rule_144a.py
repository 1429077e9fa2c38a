"""Whether sales in the United States are limited to qualified institutional buyers. A rule."""

import re

from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.pdf.document import Document

PAGES = 12  # such a limit is a notice to every reader, so it stands on the cover or soon after
MORE_PAGES = 40
_HINT = re.compile(r"regulation s\b|qualified institutional|qibs?\b")
_RULE = re.compile(r"144 ?a\b")
_LIMIT = re.compile(
    r"qualified institutional (buyer|investor)|\bqibs?\b|(reliance on|pursuant to) rule 144|合[资資]格機構"
)
_SALE = re.compile(r"offer|sold|sale|sell|placed|transfer|[发發]售")
# A fund that may buy such securities is not sold under the rule, and neither is an offer that rules it out.
_NO_LIMIT = re.compile(r"\bfunds? (may|can|will|invests)|may (invest|purchase)|illiquid|not (be )?eligible|144a:? no")


@extractor("rule_144a", when={"document_type": "prospectus"})
def rule_144a(document: Document, found: Found) -> Field:
    is_international = any(_HINT.search(document.folded(page)) for page in document.opening)
    pages = document.first(MORE_PAGES if is_international else PAGES, scanned=3)
    for page in pages:
        if "144" not in document.text(page):
            continue
        text = document.folded(page)
        for match in _RULE.finditer(text):
            near = text[max(0, match.start() - 300) : match.end() + 200]
            if _LIMIT.search(near) and _SALE.search(near) and not _NO_LIMIT.search(near):
                return Field(True, 0.95, page)
    return Field(False, 0.95 if len(pages) == document.pages else 0.85, document.opening[0])
