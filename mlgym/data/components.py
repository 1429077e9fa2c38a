"""Importing this registers every built-in data component."""

from mlgym.data import arrays, classic_folds, classic_views, images, open_set, table, views, windows

__all__ = ["arrays", "classic_folds", "classic_views", "images", "open_set", "table", "views", "windows"]
