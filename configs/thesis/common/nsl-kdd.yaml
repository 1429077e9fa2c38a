# Outliers and novelties differ only in their test rows, so one training is scored on both.
extends: chapter3.yaml
components: {mlp_batch_size: 10}
data:
  use: splits
  positive: minority
  parts: {train: {ref: outliers.train}, test: {ref: outliers.test}, novelty: {ref: novelties.test}}
preprocess: [{use: standardize_numbers, numbers: 34}]
