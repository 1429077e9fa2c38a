# Table 4.6: the terms of the DAE's loss, with the thesis's weights. The losses are compared, not selected among.
extends: ch4-mnist-27.yaml
components:
  multi_class: false
  full: {ref: dae}
  no_classifier: {ref: dae}
  inliers_only: {ref: dae}
  classifier: {ref: dae}
  classifier_and_boundary: {ref: dae}
  # λ₃ = 1 where the rows' terms are summed over a batch and |t| is added once. Here they are averaged: 1 / batch_size.
  once_a_batch: 0.001953125
model:
  link: terms
  sweep: [{ref: full}, {ref: no_classifier}, {ref: inliers_only}, {ref: classifier}, {ref: classifier_and_boundary}]
loss:
  use: dae
  inlier_weight: {link: terms, sweep: [1, 1, 1, 0, 0]}
  rest_weight: {link: terms, sweep: [0.01, 0.01, 0, 0, 0]}
  class_weight: {link: terms, sweep: [0.01, 0, 0, 1, 1]}
  boundary_weight:
    link: terms
    sweep: [{ref: once_a_batch}, {ref: once_a_batch}, {ref: once_a_batch}, 0, {ref: once_a_batch}]
  margin: 1
# The thesis states no batch size. Under this reading it sets the boundary, and validation F1 was 97 at 512 and 93 at 128.
batch_size: 512
optimizer: {use: adam, lr: 3e-3}
epochs: 20
sampler: balanced
select_from: last  # the thesis advises to take models whose boundary has converged
