# The rows and metrics of Table 6.2: trained on comments that are merely toxic, and tested on graver kinds too.
components:
  embedding: {use: glove}
  train_file: null  # labelled files to read in place of the competition's
  test_file: null
  toxic_only:
    {use: jigsaw, grouping: toxic_only, test_on_unused: true, embedding: {ref: embedding},
      train: {ref: train_file}, test: {ref: test_file}}
  threat:
    {use: jigsaw, grouping: threat, test_on_unused: true, embedding: {ref: embedding},
      train: {ref: train_file}, test: {ref: test_file}}
  insult:
    {use: jigsaw, grouping: insult, test_on_unused: true, embedding: {ref: embedding},
      train: {ref: train_file}, test: {ref: test_file}}
  identity_hate:
    {use: jigsaw, grouping: identity_hate, test_on_unused: true, embedding: {ref: embedding},
      train: {ref: train_file}, test: {ref: test_file}}
  # Validation rows keep the training rows' ratio of classes, so they need no weights.
  sample:
    use: split
    parts: {train: 0.8, val: 0.2}
    source:
      use: join
      sources:
        - {use: subset, rows: {ref: toxic_rows}, source: {use: filter, source: {ref: toxic_only.train}, labels: [toxic]}}
        - use: subset
          rows: {ref: non_toxic_rows}
          source: {use: filter, source: {ref: toxic_only.train}, labels: [non_toxic]}
data:
  use: splits
  positive: toxic
  parts:
    train: {ref: sample.train}
    val: {ref: sample.val}
    toxic_only: {ref: toxic_only.test}
    threat: {ref: threat.test}
    insult: {ref: insult.test}
    identity_hate: {ref: identity_hate.test}
# Each split is read at its base rate in Table 6.1: `threat/aupr_threat`, `threat/f1_threat`, and so on.
metrics:
  - aupr
  - auroc
  - {use: aupr_at_base_rate, base_rate: 0.1460, name: aupr_toxic_only}
  - {use: f1_at_base_rate, base_rate: 0.1460, name: f1_toxic_only}
  - {use: aupr_at_base_rate, base_rate: 0.0614, name: aupr_threat}
  - {use: f1_at_base_rate, base_rate: 0.0614, name: f1_threat}
  - {use: aupr_at_base_rate, base_rate: 0.5166, name: aupr_insult}
  - {use: f1_at_base_rate, base_rate: 0.5166, name: f1_insult}
  - {use: aupr_at_base_rate, base_rate: 0.1663, name: aupr_identity_hate}
  - {use: f1_at_base_rate, base_rate: 0.1663, name: f1_identity_hate}
select: val/aupr
validation: {use: given}
