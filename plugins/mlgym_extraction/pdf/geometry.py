"""Where a page's words and images are. It asks pdfium about few characters, since each call costs a microsecond."""

import ctypes
import re
from collections.abc import Iterator

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from mlgym_extraction.pdf.boxes import Box, Span, around

_LINE = re.compile(r"\S(?:[^\r\ufffe\x02]*[^\s])?")  # the two codes are pdfium's for a hyphen at a line's end
_WORD = re.compile(r"\S+")
_BOLD = re.compile(b"bold|black|heavy|demi", re.IGNORECASE)
CELL_GAP = 0.9  # in line heights
_DENSE = 0.5  # the most width for each character, in line heights, of a line that has no room for a gap


class Geometry:
    def __init__(self, page: pdfium.PdfPage) -> None:
        self.page, self.rotation, self.frame = page, page.get_rotation(), page.get_bbox()
        self._rect, self._font = raw.FS_RECTF(), ctypes.create_string_buffer(128)

    def spans(self, layer: pdfium.PdfTextPage) -> list[Span]:
        handle, text, spans = layer.raw, _characters(layer), []
        for line in _LINE.finditer(text):
            start, end = line.span()
            box, size = self._extent(handle, start, end)
            is_dense = end - start > 30 and box.right - box.left < _DENSE * size * (end - start)
            is_plain = is_dense and box.bottom - box.top < 1.5 * size and not text[end - 1].isdigit()
            pieces = [(start, end, box, size)] if is_plain else self._cells(handle, text, start, end)
            for first, last, box, size in pieces:
                bold = self._is_bold(handle, first) and self._is_bold(handle, last - 1)
                spans.append(Span(text[first:last], box, size, bold))
        return spans

    def images(self) -> list[Box]:
        count = raw.FPDFPage_CountObjects(self.page.raw)
        objects = [raw.FPDFPage_GetObject(self.page.raw, index) for index in range(count)]
        return [self._displayed(*bounds) for bounds in _image_bounds(objects)]

    def _cells(self, handle: object, text: str, start: int, end: int) -> list[tuple[int, int, Box, float]]:
        cells: list[tuple[int, int, Box, float]] = []
        for word in _WORD.finditer(text, start, end):
            box, size = self._extent(handle, *word.span())
            if cells:
                first, _, before, height = cells[-1]
                reach = max(size, height)
                if -reach < box.left - before.right < CELL_GAP * reach and abs(box.bottom - before.bottom) < reach:
                    cells[-1] = (first, word.end(), around([before, box]), reach)
                    continue
            cells.append((*word.span(), box, size))
        return cells

    def _extent(self, handle: object, start: int, end: int) -> tuple[Box, float]:
        """The box around the first and last character, and the height of the lower one."""
        rect = self._rect
        raw.FPDFText_GetLooseCharBox(handle, start, rect)
        a = self._displayed(rect.left, rect.bottom, rect.right, rect.top)
        raw.FPDFText_GetLooseCharBox(handle, end - 1, rect)
        b = self._displayed(rect.left, rect.bottom, rect.right, rect.top)
        box = Box(min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3]))
        return box, max(1.0, min(a[3] - a[1], b[3] - b[1]))

    def _is_bold(self, handle: object, index: int) -> bool:
        length = raw.FPDFText_GetFontInfo(handle, index, self._font, len(self._font), None)
        return 0 < length <= len(self._font) and bool(_BOLD.search(self._font.value))

    def _displayed(self, left: float, bottom: float, right: float, top: float) -> Box:
        x0, y0, x1, y1 = self.frame
        if self.rotation == 0:
            return Box(left - x0, y1 - top, right - x0, y1 - bottom)
        if self.rotation == 90:
            return Box(bottom - y0, left - x0, top - y0, right - x0)
        if self.rotation == 180:
            return Box(x1 - right, bottom - y0, x1 - left, top - y0)
        return Box(y1 - top, x1 - right, y1 - bottom, x1 - left)


def _characters(layer: pdfium.PdfTextPage) -> str:
    """The page's text, with each character at the index that pdfium knows it by."""
    text, count = layer.get_text_range(), layer.count_chars()
    if len(text) == count:
        return text
    codes = (raw.FPDFText_GetUnicode(layer.raw, index) for index in range(count))
    return "".join(chr(code) if 0 < code < 0xD800 or 0xE000 <= code < 0x110000 else " " for code in codes)


def _image_bounds(objects: list[object]) -> Iterator[tuple[float, float, float, float]]:
    for item in objects:
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = (ctypes.c_float() for _ in range(4))
            raw.FPDFPageObj_GetBounds(item, left, bottom, right, top)
            yield left.value, bottom.value, right.value, top.value
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            matrix = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(item, matrix)
            parts = [raw.FPDFFormObj_GetObject(item, index) for index in range(raw.FPDFFormObj_CountObjects(item))]
            yield from (pdfium.PdfMatrix.from_raw(matrix).on_rect(*bounds) for bounds in _image_bounds(parts))
