"""What an operator chooses: the lists and models to use, and the limits for one document."""

from collections.abc import Sequence
from dataclasses import dataclass

import mlgym


class DocumentError(mlgym.InputError):
    """A file that cannot be read. It spoils only its own result."""


@dataclass(frozen=True)
class Settings:
    lei: str | None = None  # GLEIF's list
    weights: str | None = None  # a folder of retrained classifiers
    plugins: Sequence[str] = ()  # files that register further extractors
    ocr_languages: str | None = "eng"  # as Tesseract spells them; None turns it off
    max_megabytes: float = 200
    max_pages: int = 5000
    max_seconds: float = 300

    @property
    def max_bytes(self) -> int:
        return int(self.max_megabytes * 2**20)

    def check_file(self, start: bytes, size: int) -> None:
        """The checks that need no parser. `start` is at least the first 1024 bytes."""
        if size > self.max_bytes:
            raise DocumentError(f"The file is larger than the limit of {self.max_megabytes:g} MiB (--max-megabytes).")
        if b"%PDF-" not in start[:1024]:
            raise DocumentError("The file is not a PDF." if size else "The file is empty, so it is not a PDF.")
