extends: common/toxicity.yaml
components:
  toxic_rows: 250
  non_toxic_rows: 1250
  classifier_sampling: balanced  # otherwise the best AUPR comes while a classifier still calls every row non-toxic
epochs: 300  # of ten steps each
