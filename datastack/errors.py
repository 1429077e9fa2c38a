"""Errors whose message says all that the user needs."""


class DatastackError(Exception):
    """Data that cannot be fetched, stored, read or combined as asked."""


class StorageError(DatastackError):
    """A storage that cannot be reached, read or written."""


class MissingKey(DatastackError):
    """A storage holds nothing under this key."""


class TableError(DatastackError):
    """A table that cannot be read. `problem` says what to fix in the file, and `settings` which options may help."""

    def __init__(self, problem: str, settings: str = ""):
        super().__init__(f"{problem} {settings}".rstrip())
        self.problem = problem
