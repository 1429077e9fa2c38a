"""The datasets and text embeddings of Lübbering's thesis, as MLgym components. Importing registers them."""

from mlgym_datasets import embeddings, images, tabular, texts, toys

__all__ = ["embeddings", "images", "tabular", "texts", "toys"]
