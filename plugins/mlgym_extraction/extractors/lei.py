"""The issuer's Legal Entity Identifier: the nearest name in GLEIF's list, unless another is as near."""

import re
from dataclasses import dataclass

from rapidfuzz import fuzz, process, utils

from mlgym_extraction import lei_list
from mlgym_extraction.extractors import countries
from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.lei_list import Entity, LeiList
from mlgym_extraction.names import Name, parse
from mlgym_extraction.pdf.document import Document

LEAST_LIKENESS = 0.8
_CODE = re.compile(r"\b[0-9A-Z]{18}\d\d\b")
# Its group holds a role that is not the issuer's.
_ROLE = re.compile(r"(?i)issuer|emitt|\b(guarantor|garant|dealer|manager|offeror|agent|trustee|depositary|custodian)")
# Registers append other names and notes to a legal name.
_APPENDED = re.compile(
    r"(?i),? \(?(siglabile|denominata|in (forma )?(sigla|breve|abbreviat)"
    r"|o(ppure|vvero)? (in forma|piu|anche)|abbreviabile).*"
)


@dataclass(frozen=True)
class Match:
    entity: Entity
    likeness: float


@extractor(
    "lei",
    needs=["issuer", "language"],
    when={"document_type": ["prospectus", "financial_report", "non_financial_report", "adhoc"]},
)
def lei(document: Document, found: Found) -> Field | None:
    issuer, printed = found["issuer"], _printed(document)
    entities = lei_list.load(document.settings.lei) if document.settings.lei else None
    matches = nearest(issuer.value, entities) if issuer.value and entities else []
    for match in matches:
        if match.entity.lei in printed:
            return Field(match.entity.lei, 0.99, printed[match.entity.lei])
    if not matches:
        return next(Field(code, 0.7, page) for code, page in printed.items()) if len(printed) == 1 else None
    name = parse(issuer.value)
    # A brand is as likely "Contoso Corporation" as a small firm that is registered as just "Contoso".
    level = [match for match in matches if match.likeness > matches[0].likeness - (0.01 if name.forms else 0.06)]
    # An acronym alone could be anyone's, so its country must agree, as among equal names.
    if is_tied := len(level) > 1 or (not name.forms and len(name.core) < 6):
        text = document.folded(issuer.page or 1) + document.folded(document.opening[0])
        named = countries.named_in(text, found["language"].value)
        level = [match for match in level if match.entity.country in named]
    if not level or (len(level) > 1 and level[1].likeness > level[0].likeness - 0.01):
        return None
    return Field(level[0].entity.lei, level[0].likeness * issuer.confidence**0.5 * (0.8 if is_tied else 1), issuer.page)


def _printed(document: Document) -> dict[str, int]:
    """The codes on the first pages, each with its page, but for those that follow another party's role."""
    codes: dict[str, int] = {}
    for page in document.opening:
        text = document.text(page)
        for code in _CODE.finditer(text):
            roles = _ROLE.findall(text[max(0, code.start() - 150) : code.start()])
            if is_lei(code[0]) and not (roles and roles[-1]):
                codes.setdefault(code[0], page)
    return codes


def is_lei(code: str) -> bool:
    """The check digits of ISO 17442."""
    return int("".join(str(int(character, 36)) for character in code)) % 97 == 1


def nearest(name: str, entities: LeiList) -> list[Match]:
    """The entities that could bear this name, the likeliest first."""
    wanted = parse(name)
    # GLEIF has both "&" and "and", and a name that starts with either falls under another key.
    start = " ".join(wanted.words)
    spellings = {start, " ".join(word for word in wanted.words if word != "and")}
    lines = list(dict.fromkeys(line for spelling in spellings for line in entities.starting_like(spelling)))
    names = [utils.default_process(line.rpartition("\t")[2][: len(name) + 25]) for line in lines]
    shortlist = {
        index
        for spelling in (utils.default_process(name), *wanted.spellings())
        for _, _, index in process.extract(spelling, names, scorer=fuzz.ratio, limit=60)
    }
    shortlist |= {index for index, line in enumerate(lines) if " - " in line and names[index].startswith(start)}
    found = [lei_list.entity(lines[index]) for index in sorted(shortlist)]
    matches = [Match(entity, _likeness_to(wanted, entity)) for entity in found]
    matches = [match for match in matches if match.likeness >= LEAST_LIKENESS]
    # Branches abroad bear their company's name, and so do strangers without a legal form.
    at_home = [match for match in matches if countries.could_be_in(wanted, match.entity.country)]
    matches = at_home or [match for match in matches if match.likeness == 1]
    return sorted(matches, key=lambda match: -match.likeness)


def _likeness_to(wanted: Name, entity: Entity) -> float:
    name = _APPENDED.sub("", entity.name)
    listed = parse(name)
    # In Italy and Portugal a description follows the name, as in "Contoso - Rete Idrica S.p.A.".
    has_description = entity.country in ("IT", "PT") and parse(name.partition(" - ")[0]).core == wanted.core
    return max(
        likeness(wanted, listed), 0.85 * (has_description and bool(wanted.forms) and wanted.forms == listed.forms)
    )


def likeness(wanted: Name, listed: Name) -> float:
    """From 0 to 1. It forgives spelling, but hardly another word or legal form, which mean another entity."""
    if wanted.core == listed.core:
        words = 1.0
    elif wanted.core.removesuffix("com") == listed.core.removesuffix("com") and wanted.forms == listed.forms:
        words = 0.85  # the ".com" that companies have dropped from their names
    elif len(wanted.words) == len(listed.words):
        # A misread letter in a long word is forgiven. Fund II is not Fund III.
        pairs = [(a, b) for a, b in zip(wanted.words, listed.words, strict=True) if a != b]
        is_slip = len(pairs) == 1 and min(map(len, pairs[0])) > 4 and fuzz.ratio(*pairs[0]) >= 85
        words = 0.9 * (is_slip and len(wanted.words) > 1)
    elif _lacks_one_word(wanted, listed):
        words = 0.85
    else:
        return 0.0
    if wanted.forms == listed.forms:
        return words
    if not wanted.forms or not listed.forms:
        # A short name without its form is likelier a listed company's than a subsidiary's.
        return words * (0.92 if {"llc", "gmbh", "srl", "bv", "pvt", "lp"} & {*listed.forms} else 0.95)
    return words * (0.9 if {*wanted.forms} & {*listed.forms} else 0.7)


def _lacks_one_word(wanted: Name, listed: Name) -> bool:
    """Whether the list has the name without one inner word, as after a change of name, or with other small words."""
    small = {"and", "the", "of", "de", "di"}
    ours, theirs = ([word for word in name.words if word not in small] for name in (wanted, listed))
    shorter = [ours[:index] + ours[index + 1 :] for index in range(2, len(ours) - 1)]
    return ours == theirs or (bool(wanted.forms) and wanted.forms == listed.forms and theirs in shorter)
