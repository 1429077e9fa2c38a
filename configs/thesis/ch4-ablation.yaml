# Table 4.6: the terms of the DAE's loss, with the thesis's weights. The losses are compared, not selected among.
extends: ch4-mnist-27.yaml
components:
  multi_class: false
  full: {ref: dae}
  no_classifier: {ref: dae}
  inliers_only: {ref: dae}
  classifier: {ref: dae}
  classifier_and_boundary: {ref: dae}
model:
  link: terms
  sweep: [{ref: full}, {ref: no_classifier}, {ref: inliers_only}, {ref: classifier}, {ref: classifier_and_boundary}]
loss:
  use: dae
  inlier_weight: {link: terms, sweep: [1, 1, 1, 0, 0]}
  rest_weight: {link: terms, sweep: [0.01, 0.01, 0, 0, 0]}
  class_weight: {link: terms, sweep: [0.01, 0, 0, 1, 1]}
  boundary_weight: {link: terms, sweep: [1, 1, 1, 0, 1]}
sampler: shuffled
