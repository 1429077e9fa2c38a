# One procedure for all set-ups. Listed after a set-up of the thesis, it keeps the data and replaces the methods.
components:
  embedding: {use: sentence_transformer, max_tokens: 128}
  multi_class: false
preprocess: [{use: standardize, per: all}]
model:
  sweep:
    - {use: mlp, hidden: [128], dropout: {sweep: linear, start: 0, stop: 0.6}}
    - {use: lightgbm, num_leaves: 15, colsample_bytree: 0.2, max_bin: 63, reg_lambda: 1}
    - {use: neighbour_distance, k: 5, max_rows: 5000}
loss: null
sampler: null
early_stopping: null
scheduler: null
select_from: null
batches_per_epoch: null
seed: 0
epochs: 15
batch_size: 128
optimizer: {use: adamw, lr: {sweep: log, start: 1e-3, stop: 2e-2}, weight_decay: {sweep: log, start: 1e-3, stop: 1}}
select: val/loss
search: {use: tpe, trials: 8, wave: 4}
ensemble: algorithms
