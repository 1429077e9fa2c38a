"""From a file to its result, in this process."""

import json
import os
import runpy
from collections.abc import Collection
from dataclasses import asdict
from importlib import import_module
from typing import Any

import mlgym
from mlgym_extraction import classifier, lei_list
from mlgym_extraction.graph import ABSTAINED, Extractor, Field, Found, plan
from mlgym_extraction.pdf import ocr
from mlgym_extraction.pdf.document import Document
from mlgym_extraction.settings import DocumentError, Settings

_DEFAULTS = Settings()


class Pipeline:
    """Checks the settings once, and then reads any number of PDFs. Only the commands enforce the limit of time."""

    def __init__(self, settings: Settings = _DEFAULTS) -> None:
        self.settings = settings
        import_module("mlgym_extraction.extractors")
        for plugin in settings.plugins:
            try:
                runpy.run_path(plugin, run_name=os.path.realpath(plugin))
            except Exception as error:
                raise mlgym.InputError(f"The plugin {plugin} does not load: {type(error).__name__}: {error}") from error
        self.fields = list(plan())
        if settings.lei:
            lei_list.load(settings.lei)
        if settings.weights:
            classifier.check_folder(settings.weights)
        if settings.ocr_languages not in (None, _DEFAULTS.ocr_languages) and ocr.is_installed():
            ocr.check_languages(str(settings.ocr_languages))

    def extract(
        self, path: str | os.PathLike[str], fields: Collection[str] | None = None, blocks: bool = False
    ) -> dict[str, Any]:
        """The result as plain data. It raises `DocumentError` for a file that cannot be read."""
        extractors = plan(fields)
        with Document(path, self.settings) as document:
            layout = _blocks(document) if blocks else None  # first, since the extractors can reuse its text
            found: dict[str, Field] = {}
            for name, extractor in extractors.items():
                if extractor.applies(found):
                    found[name] = _run(name, extractor, document, found)
            shown = {name: asdict(field) for name, field in found.items() if fields is None or name in fields}
            result: dict[str, Any] = {"pages": document.pages, "fields": shown}
            if blocks:
                result["blocks"] = layout
            if document.recognized:
                result["ocr_pages"] = sorted(document.recognized)
            if document.unread:
                result["unread_pages"] = [
                    {"page": page, "reason": why} for page, why in sorted(document.unread.items())
                ]
        return result


def _run(name: str, extractor: Extractor, document: Document, found: Found) -> Field:
    try:
        field = extractor.extract(document, {need: found.get(need, ABSTAINED) for need in extractor.needs})
        if field is None:
            return ABSTAINED
        if not isinstance(field, Field) or not 0 <= field.confidence <= 1:
            raise TypeError(f"it must return None, or a Field with a confidence from 0 to 1, not {field!r}")
        json.dumps([field.value, field.page], allow_nan=False)
        return Field(field.value, round(float(field.confidence), 3), field.page)
    except DocumentError:
        raise
    except Exception as error:
        raise DocumentError(f"The extractor '{name}' failed: {type(error).__name__}: {error}") from error


def _blocks(document: Document) -> list[dict[str, Any]]:
    return [
        {"page": number, "kind": block.kind, "text": block.text, "box": list(map(round, block.box))}
        for number in range(1, document.pages + 1)
        for block in document.blocks(number)
    ]
