"""The datasets and text embeddings of Lübbering's thesis, as MLgym components."""

from mlgym_datasets import images

__all__ = ["images"]
