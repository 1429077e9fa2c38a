# NSL-KDD's test rows hold new attacks, so it is treated as an open set of normal connections.
extends: procedure.yaml
preprocess: [{use: standardize}]
epochs: 6
batch_size: 256
ensemble: {use: algorithms, pool_scores: true}
