"""Importing this registers every built-in data component."""

from mlgym.data import arrays, images, open_set, table, views

__all__ = ["arrays", "images", "open_set", "table", "views"]
