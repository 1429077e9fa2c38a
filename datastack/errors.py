"""Errors whose message says all that the user needs."""


class DatastackError(Exception):
    """Data that cannot be fetched, stored, read or combined as asked."""


class StorageError(DatastackError):
    """A storage that cannot be reached, read or written."""


class MissingKey(DatastackError):
    """A storage holds nothing under this key."""
