"""Where a page's words and images are. It asks pdfium about few characters, since each call costs a microsecond."""

import ctypes
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from mlgym_extraction.pdf.boxes import Box, Span

_LINE = re.compile(r"\S(?:[^\r\ufffe\x02]*[^\s])?")  # the two codes are pdfium's for a hyphen at a line's end
_SPACE = re.compile(r"\s+")
_NUMBER_ENDS = "0123456789)%"
_unpack = struct.Struct("4f").unpack
_BOLD = re.compile(b"bold|black|heavy|demi", re.IGNORECASE)
CELL_GAP = 0.9  # in line heights
_DENSE = 0.47  # the most width for each character, in line heights, of a line that has no room for a gap


Sides = Sequence[float]  # a box as plain numbers, which are quicker to make


def _quick(function: Any, *types: Any) -> Any:
    """The same function of pdfium with plainer types, whose checks would else take longer than the call."""
    return ctypes.PYFUNCTYPE(*types)(ctypes.cast(function, ctypes.c_void_p).value or 0)


_character_box = _quick(raw.FPDFText_GetLooseCharBox, ctypes.c_int)
_font_name, _FONT_BYTES = _quick(raw.FPDFText_GetFontInfo, ctypes.c_ulong), ctypes.c_ulong(128)
_page_object = _quick(raw.FPDFPage_GetObject, ctypes.c_void_p)
_form_object = _quick(raw.FPDFFormObj_GetObject, ctypes.c_void_p)
_object_kind = _quick(raw.FPDFPageObj_GetType, ctypes.c_int, ctypes.c_void_p)


class Geometry:
    def __init__(self, page: pdfium.PdfPage) -> None:
        self.page, self.rotation, self.frame = page, page.get_rotation(), page.get_bbox()
        self._font = ctypes.create_string_buffer(_FONT_BYTES.value)

    def spans(self, layer: pdfium.PdfTextPage, text: str) -> list[Span]:
        text, locate, spans = _characters(layer, text), self._locator(layer), []
        for line in _LINE.finditer(text):
            start, end = line.span()
            first, last = locate(start), locate(end - 1)
            size, width = first[3] - first[1], last[2] - first[0]
            is_dense = 0 < width < _DENSE * size * (end - start) and abs(last[3] - first[3]) < size
            # A long line of a table may be as dense as prose, but ends in a number.
            if not is_dense or (text[end - 1] in _NUMBER_ENDS and text[end - 2 : end - 1].isdigit()):
                for space in _SPACE.finditer(text, start, end):
                    word_end, word_start = space.span()
                    before, after = locate(word_end - 1), locate(word_start)
                    reach = max(before[3] - before[1], after[3] - after[1])
                    if not -reach < after[0] - before[2] < CELL_GAP * reach or abs(after[3] - before[3]) > reach:
                        spans.append(self._span(layer, text, start, word_end, first, before))
                        start, first = word_start, after
            spans.append(self._span(layer, text, start, end, first, last))
        return spans

    def images(self) -> list[Box]:
        count = raw.FPDFPage_CountObjects(self.page.raw)
        objects = list(map(_page_object, repeat(ctypes.byref(self.page.raw.contents)), range(count)))
        return [self._displayed(*bounds) for bounds in _image_bounds(objects)]

    def _locator(self, layer: pdfium.PdfTextPage) -> Callable[[int], Sides]:
        rect = (ctypes.c_float * 4)()
        handle, answer = ctypes.byref(layer.raw.contents), ctypes.byref(rect)
        (x0, _, _, y1), is_upright = self.frame, self.rotation == 0

        def locate(index: int) -> Sides:
            _character_box(handle, index, answer)
            left, top, right, bottom = _unpack(rect)
            if is_upright:
                return left - x0, y1 - top, right - x0, y1 - bottom
            return self._displayed(left, bottom, right, top)

        return locate

    def _span(self, layer: pdfium.PdfTextPage, text: str, start: int, end: int, first: Sides, last: Sides) -> Span:
        (left, top, right, bottom), (left_2, top_2, right_2, bottom_2) = first, last
        box = Box(min(left, left_2), min(top, top_2), max(right, right_2), max(bottom, bottom_2))
        bold = end - start > 3 and self._is_bold(layer.raw, start) and self._is_bold(layer.raw, end - 1)
        return Span(text[start:end], box, max(1.0, bottom - top, bottom_2 - top_2), bold)

    def _is_bold(self, handle: object, index: int) -> bool:
        length = _font_name(handle, index, self._font, _FONT_BYTES, None)
        return 0 < length <= _FONT_BYTES.value and _is_bold_font(self._font.value)

    def _displayed(self, left: float, bottom: float, right: float, top: float) -> Box:
        x0, y0, x1, y1 = self.frame
        if self.rotation == 0:
            return Box(left - x0, y1 - top, right - x0, y1 - bottom)
        if self.rotation == 90:
            return Box(bottom - y0, left - x0, top - y0, right - x0)
        if self.rotation == 180:
            return Box(x1 - right, bottom - y0, x1 - left, top - y0)
        return Box(y1 - top, x1 - right, y1 - bottom, x1 - left)


@lru_cache(1024)
def _is_bold_font(name: bytes) -> bool:
    return bool(_BOLD.search(name))


def _characters(layer: pdfium.PdfTextPage, text: str) -> str:
    """The page's text, with each character at the index that pdfium knows it by."""
    count = layer.count_chars()
    if len(text) == count:
        return text
    codes = (raw.FPDFText_GetUnicode(layer.raw, index) for index in range(count))
    return "".join(chr(code) if 0 < code < 0xD800 or 0xE000 <= code < 0x110000 else " " for code in codes)


def _image_bounds(addresses: list[int]) -> Iterator[tuple[float, float, float, float]]:
    for address, kind in zip(addresses, map(_object_kind, addresses), strict=True):
        if kind < raw.FPDF_PAGEOBJ_IMAGE:  # text and paths, which are nearly all
            continue
        item = ctypes.cast(address, raw.FPDF_PAGEOBJECT)
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = (ctypes.c_float() for _ in range(4))
            raw.FPDFPageObj_GetBounds(item, left, bottom, right, top)
            yield left.value, bottom.value, right.value, top.value
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            matrix = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(item, matrix)
            parts = list(
                map(_form_object, repeat(ctypes.byref(item.contents)), range(raw.FPDFFormObj_CountObjects(item)))
            )
            yield from (pdfium.PdfMatrix.from_raw(matrix).on_rect(*bounds) for bounds in _image_bounds(parts))
