"""The issuer's name: the candidate with the most evidence. A rule."""

import re
from collections import defaultdict

from mlgym_extraction.extractors.issuer_candidates import REGISTRANT, Candidates, candidates, frequent_word, funds
from mlgym_extraction.extractors.legal_name import legal_name
from mlgym_extraction.graph import Field, Found, extractor
from mlgym_extraction.names import Name, parse
from mlgym_extraction.pdf.document import Document
from mlgym_extraction.text import fold

Mention = tuple[str, float, int]  # a name, what its place says for it, and its page
PAGES = 10
_CERTAIN = 6
_TYPES = ["prospectus", "financial_report", "non_financial_report", "adhoc"]
# Those whom documents name besides their issuer.
_THIRD_PARTY = re.compile(
    r"stock exchange|exchanges and clearing|stock market|nasdaq|nyse|depository|cede &|deloitte|kpmg|pricewaterhouse"
    r"|ernst (&|and) young|\bey\b|\bpwc\b|\bbdo\b|grant thornton|moody's|standard & poor|(?<!& )fitch\b|\bbse\b"
    r"|bursa malaysia|euroclear|clearstream|computershare|borsa italiana|securities and exchange|united states$"
    r"|交易所|交易及結算所|证券股份|registrars?\b|^shell company"
)
_ADVISER = re.compile(r"securities|investment bank|capital markets|advis[oe]r|distributors?\b|trust company")
_TITLE_WORDS = (
    r"annual|interim|quarterly|reports?|financial|statements?|consolidated|sustainability|prospectus|contents|table"
    r"|form|exhibit|news|press|release|official|summary|the|and|of|to|for|by|in|on|about|new|issue|issuer|non|esg|fy\d*"
    r"|disclosure|information|page|index|rapport|bilancio|dichiarazione|consolidata|sostenibilita|di|etats|financiers"
    r"|directors?|board|shareholders|members|our|this|a|notes?|condensed|unaudited|draft|dear|from|at|copyright"
)
_GENERIC = re.compile(
    rf"(?:(?:{_TITLE_WORDS}|company|group|gruppo|parent|holding|limited|public|private|corporation|bank|fund|trust|city"
    r"|delaware|capital|societe|anonyme|growth|reporting|term|sheet|corporate|responsibility|environmental|social"
    r"|governance|carattere|finanziario|\d+) ?)*"
)
_LEADING_TITLE = re.compile(rf"(?i)(?:(?:{_TITLE_WORDS}) )*(?:report|statements?|prospectus|of|by|about|to|for|from) ")


@extractor("issuer", needs=["language", "prospectus_type"], when={"document_type": _TYPES})
def issuer(document: Document, found: Found) -> Field | None:
    name = _on_first_pages(document, found)
    # A fund or a town has no legal form, and a company that shares its name is not it.
    if found["document_type"].value == "prospectus" and name:
        return name
    return legal_name(document, name) or name


def _on_first_pages(document: Document, found: Found) -> Field | None:
    cover = document.opening[0]
    mentions = _mentions(funds(document.text(cover)), cover) if found["prospectus_type"].value == "fund" else []
    for page in document.first(PAGES, scanned=3):
        mentions += _mentions(candidates(document.text(page), is_cover=page == cover), page)
        best = _best(document, mentions, page)
        if best and best[0] >= _CERTAIN:
            return best[1]
    if (not best or best[1].confidence < 0.4) and found["language"].value != "de":  # German capitalises all nouns
        texts = {number: document.text(number) for number in range(1, page + 1)}
        for word, score, _ in _mentions(frequent_word(" ".join(texts.values())), cover)[:1]:
            mentions.append((word, score, next(number for number, text in texts.items() if word in text)))
        best = _best(document, mentions, page)
    if not best and not document.is_scanned and not document.text(1):
        best = _best(document, _mentions(candidates(document.recognized_text(1), is_cover=True), 1), page)
    return best[1] if best and best[1].confidence > 0.15 else None


def _mentions(names: Candidates, page: int) -> list[Mention]:
    mentions = []
    for name, score in names:
        if title := _LEADING_TITLE.match(name):
            name = name[title.end() :]
        name = name.strip(" ,_*")
        # The registrant may well be an exchange.
        is_doubtful = _THIRD_PARTY.search(fold(name)) or _GENERIC.fullmatch(" ".join(parse(name).words))
        if parse(name).core and (score >= REGISTRANT or not is_doubtful):
            is_adviser = score < 6 and _ADVISER.search(fold(name))
            mentions.append((name, score * (0.4 if is_adviser else 1), page))
    return mentions


def _best(document: Document, mentions: list[Mention], last_page: int) -> tuple[float, Field] | None:
    groups: dict[str, list[Mention]] = defaultdict(list)
    for mention in mentions:
        groups[parse(mention[0]).core].append(mention)
    text = " ".join(map(document.folded, range(1, last_page + 1))).replace("'", "")
    head = document.folded(document.opening[0])[:300].replace("'", "")
    scores: dict[str, float] = {}
    for core, group in groups.items():
        strongest = sorted((score * 0.93 ** (page - 1) for _, score, page in group), reverse=True)
        name = parse(group[0][0])
        if strongest[0] < 1 and not name.forms and text.count(" ".join(name.words)) < 2:
            continue  # a heading, most likely
        # Any word in capitals is frequent, so familiarity counts only as much as the name's places do.
        familiarity = _familiarity(name, text, head) * min(1, strongest[0])
        scores[core] = sum(score * 0.6**rank for rank, score in enumerate(strongest)) + familiarity
    if not scores:
        return None
    _credit_full_names(groups, scores)
    (core, score), *rivals = sorted(scores.items(), key=lambda item: -item[1])
    # Of its spellings, one with a legal form is the fullest.
    spelling, _, page = max(
        groups[core], key=lambda mention: (mention[1] >= 12, bool(parse(mention[0]).forms), mention[1])
    )
    lead = score - (rivals[0][1] / 2 if rivals else 0)
    is_full = parse(spelling).forms or max(mention[1] for mention in groups[core]) >= 4
    return (lead if is_full else 0), Field(spelling, lead / (lead + 2), page)


def _credit_full_names(groups: dict[str, list[Mention]], scores: dict[str, float]) -> None:
    """What speaks for "Contoso" or "Contoso Group" speaks for the likeliest name such as "Contoso Mining Ltd"."""
    full = {core: parse(groups[core][0][0]) for core in scores if any(parse(name).forms for name, _, _ in groups[core])}
    for core in [core for core in scores if core not in full and max(score for _, score, _ in groups[core]) < 4]:
        short = tuple(word for word in parse(groups[core][0][0]).words if word not in ("group", "gruppo", "groupe"))
        if longer := [other for other, name in full.items() if name.words[: len(short)] == short]:
            scores[max(longer, key=scores.__getitem__)] += scores.pop(core) / 2


def _familiarity(name: Name, text: str, head: str) -> float:
    """A document uses its issuer's short name often, and early."""
    word = name.words[0]
    short = " ".join(name.words[:2]) if len(word) < 3 or _GENERIC.fullmatch(word) else word
    pattern = re.compile(rf"{re.escape(short)}s?\b")
    has_domain = any(f"{start}{word}" in text for start in ("www.", "@")) and len(word) > 2
    return min(len(pattern.findall(text)), 10) * 0.2 + 1.2 * bool(pattern.search(head)) + has_domain
