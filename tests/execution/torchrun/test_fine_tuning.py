"""The example, with a tiny BERT in place of the pretrained one."""

import torch

import mlgym
from support.outside import ROOT, shared_data
from support.runs import train


def test_the_example_learns_from_text(tmp_path):
    from transformers import BertConfig, BertModel, BertTokenizer

    shared_data("trec")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "who", "what", "where", "when", "why", "how", "many"]
    BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path / "bert")
    overrides = {"components.pretrained": str(tmp_path / "bert"), "optimizer.lr": 0.003}
    results = train(ROOT / "examples/fine_tuning/config.yaml", tmp_path / "run", overrides=overrides)
    (job,) = results.state.jobs.values()
    assert job.result.metrics["val/accuracy"] > 0.4  # the largest class has 23%
    assert len(mlgym.load(tmp_path / "run").predictions(split="test")) == 500
