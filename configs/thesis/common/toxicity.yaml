# Table 6.2: trained on comments that are merely toxic, and tested on graver kinds. Autoencoders reconstruct the toxic.
components:
  embedding: {use: glove}
  train_file: null  # labelled files to read in place of the competition's
  test_file: null
  non_toxic_test_rows: 10000
  toxic_only:
    {use: jigsaw, grouping: toxic_only, embedding: {ref: embedding}, train: {ref: train_file}, test: {ref: test_file}}
  threat:
    {use: jigsaw, grouping: threat, embedding: {ref: embedding}, train: {ref: train_file}, test: {ref: test_file}}
  insult:
    {use: jigsaw, grouping: insult, embedding: {ref: embedding}, train: {ref: train_file}, test: {ref: test_file}}
  identity_hate:
    {use: jigsaw, grouping: identity_hate, embedding: {ref: embedding}, train: {ref: train_file}, test: {ref: test_file}}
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
  non_toxic:
    use: subset
    rows: {ref: non_toxic_test_rows}
    source: {use: filter, source: {ref: toxic_only.test}, labels: [non_toxic]}
epochs: 100
batch_size: 128
data:
  use: splits
  positive: toxic
  parts:
    train: {ref: sample.train}
    val: {ref: sample.val}
    toxic_only: {use: join, sources: [{ref: non_toxic}, {use: filter, source: {ref: toxic_only.test}, labels: [toxic]}]}
    threat: {use: join, sources: [{ref: non_toxic}, {use: filter, source: {ref: threat.test}, labels: [toxic]}]}
    insult: {use: join, sources: [{ref: non_toxic}, {use: filter, source: {ref: insult.test}, labels: [toxic]}]}
    identity_hate: {use: join, sources: [{ref: non_toxic}, {use: filter, source: {ref: identity_hate.test}, labels: [toxic]}]}
preprocess: [{use: standardize}]
model:
  link: algorithm
  sweep:
    - {use: ovr_mlp, hidden: [100, 50, 25, 12]}
    - {use: mimo, hidden: [50, 25, 12], members: 3}
    - {use: ata, hidden: [60, 30, 15], reconstructs: positive}
    - {use: oca, hidden: [60, 30, 15], reconstructs: positive}
loss:
  link: algorithm
  sweep: [cross_entropy, ensemble, {use: ata, rest_weight: {sweep: [0.1, 1]}, lower: {sweep: [1, 10]}}, oca]
optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}}
metrics: [aupr, f1]
select: val/aupr
validation: {use: given}
