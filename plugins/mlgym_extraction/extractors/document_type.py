"""The type of a document, by an Informer on keyword evidence. What none of its four classes accepts is `other`."""

from mlgym_extraction import classifier
from mlgym_extraction.cues import Opening
from mlgym_extraction.extractors.document_cues import DOCUMENT_CUES
from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.pdf.document import Document

LONG = 40  # pages; an announcement is seldom longer
STRAY_WORDS = 0.42  # the evidence that any document may have for a class by chance


def evidence(document: Document) -> dict[str, float]:
    opening = Opening.of(document)
    # Headings count less here, since a table of contents names parts of every type.
    scores = {name: cues.title(opening, in_heading=0.45) + cues.words(opening) for name, cues in DOCUMENT_CUES.items()}
    if document.pages > LONG and scores["adhoc"] < 1.5:
        scores["adhoc"] *= 0.6
    scores["other"] = max(scores["other"], STRAY_WORDS)
    return scores


@extractor("document_type", needs=["language"])
def document_type(document: Document, found: Found) -> Field | None:
    # Without a language there is no text to go by, and `other` would be a guess.
    if found["language"].value is None:
        return None
    label, confidence = classifier.classify("document_type", evidence(document), document.settings.weights)
    return Field(label, confidence, document.opening[0])
