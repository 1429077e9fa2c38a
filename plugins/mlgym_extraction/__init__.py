"""Metadata and layout blocks from financial PDFs: the extraction service of Lübbering's thesis.

Names load on first use, since MLgym imports this package also where its extra is not installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlgym_extraction.graph import Field, Found, extractor
    from mlgym_extraction.pdf.document import Document
    from mlgym_extraction.pipeline import Pipeline
    from mlgym_extraction.settings import DocumentError, Settings

__all__ = ["Document", "DocumentError", "Field", "Found", "Pipeline", "Settings", "extractor"]

_HOMES = {
    "Document": "pdf.document",
    "DocumentError": "settings",
    "Field": "graph",
    "Found": "graph",
    "Pipeline": "pipeline",
    "Settings": "settings",
    "extractor": "graph",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
