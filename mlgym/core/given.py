"""Rows that a config holds as a Python object."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Given:
    """Its value is no part of the user's code. The rows that are made from it have a fingerprint."""

    name: str  # for messages, where a file would have its name
    value: Any
