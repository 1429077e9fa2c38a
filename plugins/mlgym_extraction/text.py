"""One spelling of a text for all patterns to match."""

import re
import unicodedata

CJK = "\u3040-\u30ff\u3400-\u9fff"
_PLAIN = {"’": "'", "‘": "'", "“": '"', "”": '"', "–": "-", "—": "-", "‐": "-", "\ufffe": "", "\x02": "", "\xad": ""}
_ACCENTS = re.compile("[\u0300-\u036f]")
_SPACED_CJK = re.compile(f" (?:(?<=[{CJK}] )(?=[{CJK}0-9])|(?<=[0-9] )(?=[{CJK}]))")
_SYMBOL = re.compile(r"[^\w.,()$%-]")
_ANY_CJK = re.compile(f"[{CJK}]")


def tidy(text: str) -> str:
    """Plain quotes, dashes and spaces, with lines and case kept."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        for fancy, plain in _PLAIN.items():
            text = text.replace(fancy, plain)
    # pdfium ends a line with \r\n. A lone \n is what some fonts have for a space.
    text = "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\r\n"))))
    return _SPACED_CJK.sub("", text) if _ANY_CJK.search(text) else text


def fold(text: str) -> str:
    """Tidy text in one line, in lower case and without accents."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return text.lower().replace("\n", " ")


def is_legible(text: str) -> bool:
    """False for a missing text layer, and for one whose font maps to control codes or symbols."""
    sample = "".join(text[:1500].split())
    return any(map(str.isalpha, sample)) and len(_SYMBOL.findall(sample)) < 0.4 * len(sample)
