import shutil

import pypdfium2
import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader

from mlgym_extraction import Document, DocumentError, Pipeline, Settings
from support.outside import require
from support.pdfs import PROSE, annual_report, pdf, scanned, write

TABLE = [["Item", "2021", "2020"], ["Revenue", "1,250", "1,100"], ["Net income", "(35)", "80"]]


def two_columns(canvas):
    """Drawn out of order, so that only the geometry can tell it."""
    write(canvas, 300, 30, "Page 7", size=9)
    write(canvas, 320, 680, "Third. " + PROSE, width=45)
    write(canvas, 320, 590, "Fourth. " + PROSE, width=45)
    for index, row in enumerate(TABLE):
        for x, cell in zip((60, 350, 450), row, strict=True):
            write(canvas, x, 460 - 16 * index, cell)
    write(canvas, 60, 590, "Second. " + PROSE, width=45)
    write(canvas, 60, 680, "First. " + PROSE, width=45)
    canvas.drawImage(ImageReader(Image.new("L", (8, 8), 128)), 60, 200, 300, 150)
    write(canvas, 60, 710, "The year in review, and what we expect of the next", font="Helvetica-Bold", size=18)
    write(canvas, 60, 765, "Northwind Traders", size=9)


def turned(canvas):
    canvas.setPageSize((612, 792))
    canvas.setPageRotation(90)
    canvas.translate(792, 0)
    canvas.rotate(90)
    two_columns(canvas)


@pytest.mark.parametrize("page", [two_columns, turned])
def test_blocks_have_their_kinds_and_are_in_reading_order(save, page):
    with Document(save(pdf(page))) as document:
        blocks = document.blocks(1)
    assert [block.kind for block in blocks] == ["header", "headline", *["paragraph"] * 4, "table", "image", "footer"]
    expected = [f"{word}. {PROSE.strip()}" for word in ("First", "Second", "Third", "Fourth")]
    assert [block.text for block in blocks[2:6]] == expected
    assert [line.split("\t") for line in blocks[6].text.split("\n")] == TABLE
    assert blocks[7].box == pytest.approx((60, 442, 360, 592))


def test_only_the_pages_that_a_field_needs_are_read(save, monkeypatch):
    read, layer = set(), Document._layer
    monkeypatch.setattr(Document, "_layer", lambda self, number: read.add(number) or layer(self, number))
    result = Pipeline().extract(save(pdf(*[PROSE * 20] * 30)), fields=["language"])
    assert (result["pages"], list(result["fields"]), read) == (30, ["language"], {1, 2})


def test_a_scan_gives_what_its_original_does(values):
    require(shutil.which("tesseract"), "Tesseract is not installed")
    assert values(scanned(annual_report())) == values(annual_report())


def test_without_tesseract_a_scan_is_reported_and_nothing_is_guessed(save, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = Pipeline().extract(save(scanned(annual_report())), blocks=True)
    assert result["unread_pages"] == [{"page": 1, "reason": "It has no text, and Tesseract is not installed."}]
    assert {field["value"] for field in result["fields"].values()} == {None}
    assert [block["kind"] for block in result["blocks"]] == ["image"]


def test_a_typed_letter_does_not_hide_the_scan_behind_it(save, tmp_path):
    with pypdfium2.PdfDocument(pdf(PROSE)) as both:
        both.import_pages(pypdfium2.PdfDocument(scanned(pdf(PROSE, PROSE))))
        both.save(path := tmp_path / "both.pdf")
    result = Pipeline(Settings(ocr_languages=None)).extract(path)
    assert [unread["page"] for unread in result["unread_pages"]] == [2, 3]
    with Document(save(pdf("", PROSE, "", "", "", PROSE))) as document:
        assert not document.is_scanned


@pytest.mark.parametrize(
    ("content", "limits", "message"),
    [
        (b"", {}, "empty"),
        (b"<html>", {}, "not a PDF"),
        (annual_report()[:400], {}, "damaged"),
        (pdf("text", encrypt="secret"), {}, "needs a password"),
        (pdf("one", "two"), {"max_pages": 1}, "2 pages, over the limit of 1"),
        (annual_report(), {"max_megabytes": 0.001}, "larger than the limit"),
    ],
    ids=["empty", "html", "cut", "password", "pages", "size"],
)
def test_a_file_that_cannot_be_read_says_why(save, content, limits, message):
    with pytest.raises(DocumentError, match=message):
        Document(save(content), Settings(**limits))
