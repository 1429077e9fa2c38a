# Table 6.2. The autoencoders reconstruct the toxic comments.
extends: toxicity-data.yaml
components:
  classifier_sampling: shuffled
seed: {sweep: [0, 1, 2]}
epochs: 100
batch_size: 128
preprocess: [{use: standardize}]
model:
  link: algorithm
  sweep:
    - {use: ovr_mlp, hidden: [100, 50, 25, 12]}
    - {use: mimo, hidden: [50, 25, 12], members: 3}
    - {use: ata, hidden: [60, 30, 15], reconstructs: positive, standardize: false}
    - {use: oca, hidden: [60, 30, 15], reconstructs: positive, standardize: false}
loss:
  link: algorithm
  sweep:
    - cross_entropy
    - ensemble
    - {use: ata, rest_weight: {sweep: [0.1, 1]}, lower: {sweep: [1, 10]}, band: 1.1}
    - oca
sampler: {link: algorithm, sweep: [{ref: classifier_sampling}, {ref: classifier_sampling}, shuffled, shuffled]}
optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}, weight_decay: {sweep: [0, 1e-4]}}
