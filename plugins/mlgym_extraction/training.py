"""The data component `labelled_pdfs`, from which MLgym trains the classifiers.

MLgym imports this module for every run, so the parser is imported only when the component is used.
"""

import csv
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np

import datastack
import mlgym
from mlgym_extraction.classifier import Evidence, features
from mlgym_extraction.issuers import issuer_group
from mlgym_extraction.settings import DocumentError


@mlgym.register("data", "labelled_pdfs")
def labelled_pdfs(
    folder: Path, labels: Path, field: Literal["document_type", "prospectus_type", "report_type"]
) -> mlgym.Data:
    """Keyword evidence for each labelled PDF, grouped by issuer. `labels` has the columns id, issuer and `field`."""
    if not find_spec("pypdfium2"):
        raise mlgym.InputError("labelled_pdfs needs MLgym's extra `extraction`: pip install pypdfium2")
    rows = [row for row in read_labels(labels, field) if row[field]]
    evidence = {}
    for row in rows:
        path = folder / f"{row['id']}.pdf"
        try:
            evidence[row["id"]] = found = _evidence(field, path.resolve(), path.exists() and path.stat().st_mtime_ns)
        except DocumentError as error:
            raise mlgym.InputError(f"{path}: {error}") from None
        if row[field] not in found:
            raise mlgym.InputError(f"{labels}: '{row[field]}' is no {field}. Choose from: {', '.join(found)}.")
    if not rows:
        raise mlgym.InputError(f"{labels} has no row with a {field}.")
    x = np.array([features(evidence[row["id"]]) for row in rows], np.float32)
    groups = np.array([issuer_group(row["issuer"], row["id"]) for row in rows])
    return mlgym.Data(datastack.ArrayDataset(x, np.array([row[field] for row in rows])), groups=groups)


def read_labels(path: Path, *fields: str) -> list[dict[str, str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, restval="")
            if missing := [name for name in ("id", "issuer", *fields) if name not in (reader.fieldnames or ())]:
                raise mlgym.InputError(f"{path} lacks the column {', '.join(missing)}.")
            return list(reader)
    except (OSError, UnicodeError) as error:
        raise mlgym.InputError(f"The labels {path} cannot be read: {error}") from None


@cache
def _evidence(field: str, path: Path, written_at: int) -> Evidence:
    from mlgym_extraction.pdf.document import Document

    with Document(path) as document:
        if not document.opening:
            raise DocumentError(" ".join(["No text was found.", *set(document.unread.values())]))
        return import_module(f"mlgym_extraction.extractors.{field}").evidence(document)
