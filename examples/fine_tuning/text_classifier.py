"""A Hugging Face model as MLgym components. Nothing here knows how many processes train it."""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import mlgym
from datastack import Dataset, StorageConnector, map_labels
from mlgym_datasets.corpora import TREC


@mlgym.register("data", "questions")
def questions(storage: StorageConnector) -> dict[str, Dataset]:
    """TREC's questions as text, labelled with the kind of answer. For your own, return `(texts, labels)`."""
    parts = TREC.load(storage).parts
    return {name: map_labels(part, lambda label: label.partition(":")[0]) for name, part in parts.items()}


@mlgym.register("collator", "tokenized")
class Tokenized:
    """Turns (text, target) rows into a dict of token tensors, padded to the longest, and the targets."""

    def __init__(self, pretrained: str, max_tokens: int = 64) -> None:
        self.tokenizer, self.max_tokens = AutoTokenizer.from_pretrained(pretrained), max_tokens

    def __call__(self, rows: list[tuple[str, int]]) -> tuple[dict[str, torch.Tensor], list[int]]:
        texts = [str(text) for text, _ in rows]
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=self.max_tokens, return_tensors="pt")
        return dict(tokens), [target for _, target in rows]


@mlgym.register("model", "text_classifier")
class TextClassifier(torch.nn.Module):
    """A pretrained encoder under a new classification head."""

    def __init__(self, data: mlgym.DataSpec, pretrained: str) -> None:
        super().__init__()
        self.net = AutoModelForSequenceClassification.from_pretrained(pretrained, num_labels=data.n_classes)

    def forward(self, tokens: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.net(**tokens).logits
