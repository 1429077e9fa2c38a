"""Idioms of research code. Importing this fills `base.IDIOMS`."""

from support.research import aliases, late_changes, models, parts, surgery  # noqa: F401
