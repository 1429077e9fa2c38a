"""Gathers what is wrong with several columns, so that one message reports it all."""

from collections.abc import Iterator
from contextlib import contextmanager

from datastack.errors import TableError

MOST_LISTED = 20


class Problems:
    def __init__(self) -> None:
        self.errors: list[TableError] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Keeps a `TableError` of the block for later."""
        try:
            yield
        except TableError as error:
            self.errors.append(error)

    def raise_any(self) -> None:
        if len(self.errors) == 1:
            raise self.errors[0]
        if self.errors:
            joined = TableError(self._listed([str(error) for error in self.errors]))
            joined.problem = self._listed([error.problem for error in self.errors])
            raise joined

    def _listed(self, messages: list[str]) -> str:
        more = [f"… and {len(messages) - MOST_LISTED:,} more."] if len(messages) > MOST_LISTED else []
        return "\n  ".join([f"{len(messages):,} columns cannot be used:", *messages[:MOST_LISTED], *more])
