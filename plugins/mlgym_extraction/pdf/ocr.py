"""Words on a page without text, from Tesseract."""

import os
import shutil
import subprocess
from itertools import groupby

import pypdfium2 as pdfium

import mlgym
from mlgym_extraction.pdf.boxes import Box, Span, around
from mlgym_extraction.settings import DocumentError

DPI = 200
MAX_SIDE = 3500  # pixels
_SURE = 70  # of Tesseract's confidence in a word
_CELL_GAP = 1.5  # in line heights, which here are those of the ink


def is_installed() -> bool:
    return shutil.which("tesseract") is not None


def check_languages(languages: str) -> None:
    listed = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True).stdout.splitlines()[1:]
    if missing := sorted(set(languages.split("+")) - set(listed)):
        raise mlgym.InputError(f"Tesseract has no language {', '.join(missing)}. It has {', '.join(listed)}.")


def recognize(page: pdfium.PdfPage, languages: str, seconds: float) -> list[Span] | None:
    """None if Tesseract only guesses, as it does at a script that is not among its languages."""
    scale = min(DPI / 72, MAX_SIDE / max(*page.get_size(), 1))
    pixels = page.render(scale=scale, grayscale=True).to_numpy()
    if pixels.min() == pixels.max():
        return []
    image = b"P5 %d %d 255\n" % (pixels.shape[1], pixels.shape[0]) + pixels.tobytes()
    command = ["tesseract", "stdin", "stdout", "-l", languages, "--dpi", str(max(70, round(scale * 72)))]
    command += ["-c", "tessedit_create_tsv=1", "-c", "tessedit_do_invert=0"]
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}  # documents run side by side, and its threads only spin
    try:
        done = subprocess.run(command, input=image, capture_output=True, env=environment, timeout=seconds, check=True)
    except subprocess.SubprocessError as error:
        raise DocumentError(f"Tesseract could not read a page: {error}") from None
    rows = [line.split("\t") for line in done.stdout.decode(errors="replace").splitlines()[1:]]
    words = [row for row in rows if len(row) == 12 and row[11].strip()]
    if len(words) > 20 and sum(float(word[10]) >= _SURE for word in words) < 0.3 * len(words):
        return None
    return [span for _, line in groupby(words, lambda row: row[2:5]) for span in _spans(list(line), scale)]


def _spans(line: list[list[str]], scale: float) -> list[Span]:
    boxes = []
    for word in line:
        left, top, width, height = (int(value) / scale for value in word[6:10])
        boxes.append(Box(left, top, left + width, top + height))
    size, whole = max(1.0, *(box.bottom - box.top for box in boxes)), around(boxes)
    spans: list[Span] = []
    for word, box in zip(line, boxes, strict=True):
        box = box._replace(top=whole.top, bottom=whole.bottom)
        if spans and box.left - spans[-1].box.right < _CELL_GAP * size:
            spans[-1] = Span(f"{spans[-1].text} {word[11]}", around([spans[-1].box, box]), size)
        else:
            spans.append(Span(word[11], box, size))
    return spans
