# Fine-tunes a pretrained text encoder to tell six kinds of question apart. It needs `pip install transformers`.
#   mlgym run --config examples/fine_tuning/config.yaml
#   torchrun --nproc-per-node 2 -m mlgym run --config examples/fine_tuning/config.yaml
plugins: [text_classifier.py]
components:
  pretrained: sentence-transformers/all-MiniLM-L6-v2
epochs: 2
batch_size: 32                      # of all processes together
data: {use: questions}
collator: {use: tokenized, pretrained: {ref: pretrained}}
model: {use: text_classifier, pretrained: {ref: pretrained}}
optimizer: {use: adamw, lr: 1e-4}
clip_norm: 1.0
metrics: [accuracy, f1]
select: val/accuracy
validation: {use: holdout, val: 0.1}
