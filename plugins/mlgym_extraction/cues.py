"""Keywords as evidence: a title says much where it stands out, and vocabulary says more the more of it there is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from mlgym_extraction.pdf.document import Document
from mlgym_extraction.text import fold

HEAD = 450  # characters at the start of a document that count as its title
_HEADING = 75  # the longest line that can be one


@dataclass(frozen=True)
class Opening:
    """The folded text of the first pages, in zones of falling prominence."""

    head: str
    headings: str  # the short lines of the first two pages
    body: str

    @staticmethod
    @lru_cache(1)
    def of(document: Document) -> "Opening":
        body = " ".join(document.folded(page)[:8000] for page in document.opening)
        lines = [line for page in document.opening[:2] for line in document.text(page).split("\n")]
        headings = " ".join(line if len(line) < _HEADING or line.isupper() else "|" for line in lines)
        return Opening(body[:HEAD], fold(headings), body)


@dataclass(frozen=True)
class Cues:
    """The evidence for one class, from 0 to 1 of each sort."""

    titles: Mapping[str, float]  # patterns, with how much each says
    vocabulary: str = ""  # phrases parted by commas. They match within words, so a stem does for its forms.

    @cached_property
    def _phrases(self) -> list[str]:
        return [phrase.strip() for phrase in self.vocabulary.split(",") if phrase.strip()]

    def title(self, opening: Opening, in_heading: float = 0.6) -> float:
        best = 0.0
        for pattern, weight in self.titles.items():
            if match := re.search(pattern, opening.head):
                best = max(best, weight * (1 - 0.15 * match.start() / HEAD))
            elif re.search(pattern, opening.headings):
                best = max(best, in_heading * weight)
        return best

    def words(self, opening: Opening) -> float:
        count = sum(phrase in opening.body for phrase in self._phrases)
        return count / (count + 4)
