"""The built-in extractors. Importing a module registers its own."""

from mlgym_extraction.extractors import (
    document_type,
    filing_date,
    fiscal_year,
    issuer,
    language,
    lei,
    prospectus_type,
    report_type,
    rule_144a,
)

__all__ = [
    "document_type",
    "filing_date",
    "fiscal_year",
    "issuer",
    "language",
    "lei",
    "prospectus_type",
    "report_type",
    "rule_144a",
]
