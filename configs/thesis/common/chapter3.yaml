# Tables 3.2 and 3.4. The minority is the positive class, and the autoencoders reconstruct the majority.
components:
  embedding: {use: glove}
  adversarial: {use: asae, class_weight: {sweep: [0.5, 0.9]}, limit: {sweep: [1, 10]}}
  plain: {use: sae, class_weight: {sweep: [0.5, 0.9]}}
  sampling: {sweep: [balanced, shuffled]}
preprocess: [{use: standardize_numbers}]
model:
  link: algorithm
  sweep:
    - {use: ovr_mlp, hidden: [50]}
    - {use: oca, hidden: [50]}
    - {use: ata, hidden: [50]}
    - {use: sae, hidden: [50]}
    - {use: asae, hidden: [50]}
    - {use: saer, hidden: [50]}
    - {use: asaer, hidden: [50]}
loss:
  link: algorithm
  sweep:
    - cross_entropy
    - oca
    - {use: ata, rest_weight: {sweep: [0.1, 1, 10]}, lower: {sweep: [0.5, 1, 10]}}
    - {ref: plain}
    - {ref: adversarial}
    - {ref: plain}
    - {ref: adversarial}
sampler:
  link: algorithm
  sweep: [{ref: sampling}, inliers, {ref: sampling}, {ref: sampling}, {ref: sampling}, {ref: sampling}, {ref: sampling}]
optimizer: {use: adadelta, lr: 1, weight_decay: 1e-4}
metrics: [auroc, aupr, {use: f1, average: macro}]
select: val/aupr
validation: {use: holdout, val: 0.3}
