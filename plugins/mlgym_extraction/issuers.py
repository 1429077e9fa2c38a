"""Which issuers are set aside for the final score. The rule was fixed before any document was read."""

import hashlib


def issuer_group(issuer: str, document: str) -> str:
    """Documents of one issuer share a group. A document without an issuer is a group of its own."""
    return "".join(filter(str.isalnum, issuer.casefold())) or document


def is_set_aside(group: str) -> bool:
    """True for about a third of all groups."""
    return int.from_bytes(hashlib.sha256(group.encode()).digest()) % 3 == 0
