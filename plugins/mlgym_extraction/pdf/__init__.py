"""Reads a PDF page by page: its text, and its blocks in reading order."""
