"""Company names, taken apart so that two spellings can be compared."""

import re
from dataclasses import dataclass
from functools import lru_cache

from mlgym_extraction.text import fold

# The spellings of each legal form, without their dots.
_FORMS = {
    "inc": "inc|incorporated",
    "corp": "corp|corporation",
    "co": "co|company|and co|and company",
    "ltd": "ltd|limited",
    "plc": "plc|public limited company",
    "pvt": "pvt|private|pty|pte|sdn",
    "spa": "spa|societa per azioni",
    "srl": "srl|societa a responsabilita limitata",
    "scpa": "scpa|societa cooperativa per azioni",
    "sa": "sa|societe anonyme|sociedad anonima",
    "ag": "ag|aktiengesellschaft",
    "bhd": "bhd|berhad",
    "sab": "sab de cv",
    "as": "as|aktieselskab",
    "ab": "ab|ab publ|aktiebolag",
    "llc": "llc|limited liability company",
} | {form: form for form in "se nv bv lp llp gmbh kgaa asa oyj sas fi pjsc jsc tbk ltda kk".split()}  # noqa: SIM905
_FORM_OF = {spelling: form for form, spellings in _FORMS.items() for spelling in spellings.split("|")}


@dataclass(frozen=True)
class Name:
    words: tuple[str, ...]
    forms: tuple[str, ...]

    @property
    def core(self) -> str:
        return "".join(self.words)

    def spellings(self) -> list[str]:
        """With each way to write its last legal form."""
        start = " ".join(self.words + self.forms[:-1])
        return [f"{start} {form}" for form in _FORMS[self.forms[-1]].split("|")] if self.forms else [start]


@lru_cache(4096)
def parse(name: str) -> Name:
    name = re.sub(r" \([A-Z]{2,5}\)", lambda short: "" if _is_initials(short[0][2:-1], name) else short[0], name)
    text = re.sub(r"[.']|\(the\)|/(\w{2,3}|\w+/)$", "", fold(name).replace("&", " and "))
    text = re.sub(r"\b(\w) (?=\w\b)", r"\1", " ".join(re.findall(r"\w+", text)))  # "s p a" is one word
    words = text.removeprefix("the ").removesuffix(" the").split()
    forms: list[str] = []
    while length := next((n for n in (4, 3, 2, 1) if n < len(words) and " ".join(words[-n:]) in _FORM_OF), 0):
        forms.insert(0, _FORM_OF[" ".join(words[-length:])])
        del words[-length:]
    return Name(tuple(words), tuple(forms))


def _is_initials(letters: str, name: str) -> bool:
    return "".join(word[0] for word in name.split()).startswith(letters)
