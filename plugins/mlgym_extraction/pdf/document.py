"""An open PDF, whose pages are read when they are first asked for."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from mlgym_extraction.pdf import ocr
from mlgym_extraction.pdf.boxes import Block, Span
from mlgym_extraction.pdf.geometry import Geometry
from mlgym_extraction.pdf.layout import blocks_of
from mlgym_extraction.settings import DocumentError, Settings
from mlgym_extraction.text import fold, is_legible, tidy

OPENING_PAGES = 8
OPENING_CHARACTERS = 6000
_STAMP = 120  # a scan may carry this many characters of real text, such as a download notice
_DEFAULTS = Settings()


class Document:
    """Pages count from 1. Use it in a `with` statement, and in one thread of a process, as pdfium demands."""

    def __init__(self, path: str | os.PathLike[str], settings: Settings = _DEFAULTS) -> None:
        self.settings, self._pdf = settings, _open(Path(path), settings)
        self.pages = len(self._pdf)
        self.unread: dict[int, str] = {}  # the pages that were needed and gave no text, with the reason
        self.recognized: dict[int, list[Span]] = {}  # the pages that went to Tesseract
        self._unprocessed: dict[int, str] = {}  # text that `blocks` came by, so that no page is parsed twice
        self._layers: dict[int, str] = {}
        self._folded: dict[int, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pdf.close()

    def text(self, number: int) -> str:
        """A page's lines. In a scanned document they come from Tesseract."""
        layer = self._layer(number)
        if self.is_scanned and not _suffices(layer):
            return self.recognized_text(number) or layer
        return layer if is_legible(layer) else ""

    def folded(self, number: int) -> str:
        """A page's text in one line, in lower case and without accents."""
        if number not in self._folded:
            self._folded[number] = fold(self.text(number))
        return self._folded[number]

    def first(self, pages: int, scanned: int = 4) -> range:
        """The numbers of the first pages: fewer in a scan, where each takes seconds."""
        return range(1, min(self.pages, min(scanned, pages) if self.is_scanned else pages) + 1)

    @cached_property
    def opening(self) -> list[int]:
        """The first pages that have text, and enough of it to tell what the document is."""
        numbers, length = [], 0
        for number in self.first(OPENING_PAGES):
            if text := self.text(number):
                numbers.append(number)
                length += len(text)
            if length > (OPENING_CHARACTERS / 5 if self.is_scanned else OPENING_CHARACTERS):
                break
        return numbers

    @cached_property
    def is_scanned(self) -> bool:
        """Whether the first pages lack text. A picture on the cover makes no scan, and a typed letter hides none."""
        with_text = (number for number in range(1, min(self.pages, 5) + 1) if _suffices(self._layer(number)))
        count = len(list(islice(with_text, 2)))
        later = (self.pages // 2 + 1, self.pages)
        return count == 0 or (count == 1 and self.pages > 2 and not any(is_legible(self._layer(n)) for n in later))

    @property
    def metadata(self) -> dict[str, str]:
        try:
            return self._pdf.get_metadata_dict(skip_empty=True)
        except UnicodeError:
            return {}

    def recognized_text(self, number: int) -> str:
        """What Tesseract reads on a page that has an image or drawing and no text to speak of."""
        if number not in self.recognized:
            with self._page(number) as page:
                self._recognize(number, page)
        return tidy("\r\n".join(span.text for span in self.recognized.get(number, [])))

    def blocks(self, number: int) -> list[Block]:
        """A page's headlines, paragraphs, tables, images, headers and footers, in reading order."""
        with self._page(number) as page, closing(page.get_textpage()) as layer:
            geometry = Geometry(page)
            self._unprocessed[number] = layer.get_text_range()
            spans, images = geometry.spans(layer, self._unprocessed[number]), geometry.images()
            text = " ".join(span.text for span in spans)
            if not is_legible(text) or (images and not _suffices(text) and self.is_scanned):
                self._recognize(number, page)
            return blocks_of(self.recognized.get(number) or spans, images, page.get_height())

    def _layer(self, number: int) -> str:
        if number not in self._layers:
            if number not in self._unprocessed:
                with self._page(number) as page, closing(page.get_textpage()) as layer:
                    self._unprocessed[number] = layer.get_text_range()
            self._layers[number] = tidy(self._unprocessed.pop(number))
        return self._layers[number]

    def _recognize(self, number: int, page: pdfium.PdfPage) -> None:
        has_image = next(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]), None) is not None
        # Text that was turned into outlines is many drawings. A few are only rules on a blank page.
        has_content = has_image or raw.FPDFPage_CountObjects(page) > 20 or len(self._layer(number)) > _STAMP
        if number in self.recognized or number in self.unread or not has_content:
            return
        if self.settings.ocr_languages is None:
            self.unread[number] = "It has no text, and OCR is turned off."
        elif not ocr.is_installed():
            self.unread[number] = "It has no text, and Tesseract is not installed."
        elif (spans := ocr.recognize(page, self.settings.ocr_languages, self.settings.max_seconds)) is None:
            self.unread[number] = "Tesseract cannot make it out. It may need other --ocr-languages."
        else:
            self.recognized[number] = spans

    @contextmanager
    def _page(self, number: int) -> Iterator[pdfium.PdfPage]:
        if not 1 <= number <= self.pages:
            raise IndexError(f"There is no page {number}: pages count from 1 to {self.pages}.")
        try:
            with closing(self._pdf[number - 1]) as page:
                yield page
        except pdfium.PdfiumError:
            raise DocumentError(f"The PDF is damaged: page {number} cannot be read.") from None


def _suffices(layer: str) -> bool:
    return len(layer) > _STAMP and is_legible(layer)


def _open(path: Path, settings: Settings) -> pdfium.PdfDocument:
    try:
        if path.exists() and not path.is_file():
            raise DocumentError("This is not a regular file.")
        with path.open("rb") as file:
            settings.check_file(file.read(1024), path.stat().st_size)
        pdf = pdfium.PdfDocument(path)
    except OSError as error:
        raise DocumentError(f"The file cannot be read: {error.strerror or error}.") from None
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise DocumentError("The PDF is encrypted and needs a password.") from None
        raise DocumentError("The PDF is damaged and cannot be opened.") from None
    if (pages := len(pdf)) > settings.max_pages:
        pdf.close()
        raise DocumentError(f"The PDF has {pages} pages, over the limit of {settings.max_pages} (--max-pages).")
    return pdf
