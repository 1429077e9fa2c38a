"""The names on a page that could be the issuer's, each with how much its place says for it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile

from mlgym_extraction.dates import MONTHS

Candidates = Iterator[tuple[str, float]]
# Scores run from 0.15 for a word in capitals and 1 for a legal form, by 6 for "Issuer:", to this for an SEC cover.
REGISTRANT = 30

_FORM = (
    r"(?:(?i:incorporated|corporation|company|limited|berhad|aktiengesellschaft|plc|gmbh|kgaa|oyj|llc|tbk|pjsc|ltda)"
    r"|S\.A\.B\. de C\.V\.|A/S|S\.E\.|K\.K\."
    r"|(?i:inc|corp|ltd|bhd|p\.l\.c|s\. ?p\. ?a|s\.r\.l|s\.a|n\.v|b\.v|l\.p|s\.c\.p\.a)\.?"
    r"|Co\.|CO\.|SpA|SPA|AG|SE|SA|NV|BV|LP|ASA|AB|FI)"
)
_CAPITALIZED = r"(?:[A-ZÀ-Þ][A-Za-zÀ-ſ0-9'&.+-]*|\d+[A-Za-z][\w-]*|[a-z]{1,2}[A-Z]\w+|\([A-Z][\w. ]{1,14}\))"
_JOINER = r"(?:of|the|and|&|de|di|du|des|del|della|la|et|für|for|d'\w+)"
NAME = rf"(?!\(){_CAPITALIZED}(?: (?:{_JOINER} ){{0,2}}(?:{_CAPITALIZED}|d'[A-Z]\w+)){{0,8}}"
_ENDS_IN_FORM = re.compile(rf"(?<=[ ,]){_FORM}(?:,? {_FORM})*(?![A-Za-zÀ-ÿ0-9-])")
_START = r"(?<![A-Za-zÀ-ÿ0-9'.-])"
_NAME_BEFORE = re.compile(rf"{_START}{NAME}(?: &)?,? $")
_FULL_NAME_BEFORE = re.compile(rf"{_START}{NAME}(?:, (?:{_FORM}|[A-Z][a-z]+(?: [A-Z][a-z]+)?))?,? ?$")
_UNFINISHED = re.compile(rf"{_START}{_CAPITALIZED} (?:di|de|&)$")
_DEFINED = re.compile(
    r"\((?:(?:the |hereinafter,? )?\"[^\"]{1,30}\",? (?:or )?)*(?:the )?\"(?:the )?"
    r"(?:Company|Issuer|Group|Bank|Fund|Trust|Authority|City|(?:School )?District|County|Town|Corporation)[,.]?\""
    r"|[(\[](?i:nyse|nasdaq|tsx|asx|lse)[^:)]{0,12}:|\(「本公司」"
)
_REGISTRANT = re.compile(r"(?:\(|^)(?:exact name of|translation of registrant's name into)", re.IGNORECASE)
_LABELLED = re.compile(
    r"(?m)^(?i:issuer|name of (?:the )?(?:issuer|company|entity)|company name|emittent(?:in|e)?|[ée]metteur|emisor"
    r"|d[ée]nomination sociale[^:\n]*(?= ?: ))(?: ?:)?[ \n]"
    rf"({NAME}(?:, {_FORM})?)"
)
_ANNOUNCES = re.compile(rf"(?m)^({NAME}?) (?i:reports|announces|delivers)\b")
_CHINESE = re.compile(r"(?m)^(?![於于]|本公司)[\u4e00-\u9fff][\u4e00-\u9fff()]{1,24}?有限(?:责任)?公司")
_ARABIC = re.compile(r"(?m)^شركة [\u0621-\u064a ]{3,40}$")
_AMOUNT = re.compile(r"(?:U\.?S\.? ?)?[$€£] ?\d{1,3}(?:,\d{3}){1,3}(?:\.\d\d)?\W{0,3}")
_SECURITY = re.compile(r"(?i)\b(bonds?|notes?|obligations?|revenue|refunding|series|certificates|dated|due|shares)\b")
_PUBLIC_BODY = re.compile(
    r"(?i)\b(authority|district|city|town|township|village|county|borough|state|agency|board|university|commonwealth"
    r"|corporation|commission|fund|trust|funds|etf|bank|banca|banque|group|gruppo|holdings?|sicav|soci[ée]t[ée])\b"
)
_REGISTERED = re.compile(
    r"(?i)\(?(soci[ée]t[ée] anonyme|s\.?a\.? au capital|incorporated in"
    r"|(company )?(registration|reg\.?) no|company no|[a]bn \d)"
)
_FILLER = re.compile(r"[\W_]*|.*(?i:commission file|file n(umber|o)|transition period|not applicable|n/a|^or$).*")
_FUND = re.compile(r"(?i) (funds?|portfolio|etf|sicav|fundo|fondo|fonds)\b")
_PROPER_NOUN = re.compile(r"(?<=[a-z] )[A-Z][A-Za-z]{2,}\b(?! [A-Z])")
_FORMER = re.compile(r"(?i)\((?:formerly|previously|f/k/a)[^)]*\)")
# A company that has no legal form in the text is often known by a word in capitals.
_CAPITALS = re.compile(r"(?m)(?:^|(?<=[a-z,'] ))([A-ZÀ-Þ]{3,14})(?:$|(?=,? [a-zà]))")
_ACRONYMS = re.compile(
    r"[FM]*CFA|XOF|USD|EUR|GBP|IFRS|GAAP|EBITD?A?|HAO|PNB|TVA|NET|BRUT|TOTAL|ACTIF|PASSIF|BILAN|\w*OHADA|BRVM|EXERCICE|P[EÉ]RIODES?|R[EÉ]SULTATS?"
)


def candidates(text: str, is_cover: bool) -> Candidates:
    text = _FORMER.sub("", text).replace("®", "")
    lines, running = text.split("\n"), text.replace("\n", " ")
    yield from ((word, 0.15) for word in _CAPITALS.findall(text) if not _ACRONYMS.fullmatch(word))
    yield from _with_legal_form(lines, is_cover)
    yield from _by_neighbour(lines)
    for match in _DEFINED.finditer(running):
        if name := _FULL_NAME_BEFORE.search(running, max(0, match.start() - 110), match.start()):
            yield name[0], 3
    yield from ((match[1], 6) for match in _LABELLED.finditer(text))
    if is_cover:
        yield from ((match[1], 2.5) for match in _ANNOUNCES.finditer(text[:1200]) if ". The " not in match[1])
        yield from ((match[0], 3) for pattern in (_CHINESE, _ARABIC) for match in pattern.finditer(text[:400]))
        for index, line in enumerate(lines[:8]):
            if (
                3 < len(line) < 70
                and not _ACRONYMS.fullmatch(line)
                and re.fullmatch(NAME, line)
                and not re.search(r"\b\d+(st|nd|rd|th|er)", line)
            ):
                yield line, (2 if _PUBLIC_BODY.search(line) else 0.7) * 0.9**index


def funds(text: str) -> Candidates:
    """The fund on a cover is the issuer, though its umbrella, manager and distributor have the legal forms."""
    for index, line in enumerate(text.replace("®", "").split("\n")[:15]):
        if re.fullmatch(NAME, line) and _FUND.search(line):
            yield line, 8 * 0.9**index


def frequent_word(text: str) -> Candidates:
    """A company may never give its legal name, but it is the proper noun that its report uses most."""
    for word, count in Counter(_PROPER_NOUN.findall(text)).most_common(8):
        is_common = word.lower() in MONTHS or _ACRONYMS.fullmatch(word)
        if count >= 5 and not is_common and not re.search(rf"\b{word.lower()}\b(?!\.\w)", text):
            yield word, 1.5


def spelled_out(acronym: str, text: str) -> list[str]:
    """The names with a legal form whose initials these are."""
    words = r" (?:(?:and|the|&|[a-z]{1,3}) )?".join(rf"{letter}[^\W\d]{{2,}}" for letter in acronym)
    return re.findall(rf"{_START}(?=[A-Z])(?i:{words}),? {_FORM}(?![\w-])", text.replace("\n", " "))


def _with_legal_form(lines: list[str], is_cover: bool) -> Candidates:
    for index, line in enumerate(lines):
        if index and (start := _UNFINISHED.search(lines[index - 1], max(0, len(lines[index - 1]) - 30))):
            line = f"{start[0]} {line}"
        for form in _ENDS_IN_FORM.finditer(line):
            if name := _NAME_BEFORE.search(line, max(0, form.start() - 90), form.start()):
                whole = line[name.start() : form.end()]
                is_alone = len(whole) > 0.8 * len(line)
                yield whole, 1 + is_alone + 2 * (is_cover and index < 6 and name.start() < 30)


def _by_neighbour(lines: list[str]) -> Candidates:
    for index, line in enumerate(lines):
        if label := _REGISTRANT.search(line):
            above = [*lines[max(0, index - 3) : index], line[: label.start()]]
            if name := next((text for text in reversed(above) if not re.fullmatch(r"[\W_]*", text)), None):
                if not _FILLER.fullmatch(name):
                    yield name, REGISTRANT if len(name) < 90 else 1
                elif numbered := re.search(rf"\d ({NAME}(?:, {_FORM})?)$", name):
                    yield numbered[1], REGISTRANT
        elif index and _REGISTERED.match(line) and len(lines[index - 1]) < 70:
            yield re.sub(r"^\((.*)\)$", r"\1", lines[index - 1]), 4
        elif _AMOUNT.fullmatch(line):
            above = [text for text in lines[max(0, index - 2) : index] if _names_public_body(text)]
            if name := _below_amount(lines[index + 1 : index + 5]) or next(iter(above), None):
                yield name, 12


def _names_public_body(line: str) -> bool:
    return len(line) < 80 and line.isupper() and bool(_PUBLIC_BODY.search(line)) and not _SECURITY.search(line)


def _below_amount(lines: list[str]) -> str | None:
    """A bond's cover gives the amount, the issuer on a line or two, and then the bond's name."""
    lines = list(dropwhile(lambda line: len(line) < 5 or line.islower(), lines))  # what OCR makes of a seal
    if not lines or _SECURITY.search(lines[0]) or not lines[0][0].isalpha() or len(lines[0]) > 90:
        return None
    name = lines[0]
    for line in lines[1:3]:
        is_open = re.search(r"(?i)\b(of|and|the|for)$", name) or re.match(r"(?i)(of|and|for)\b", line)
        is_body = re.search(r"(?i)\b(authority|district|corporation|agency|commission)( no\. \d+)?$", line)
        if _SECURITY.search(line) or not (is_open or is_body):
            break
        name += f" {line}"
    return name
