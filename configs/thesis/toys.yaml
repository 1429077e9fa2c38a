# Figures 4.2 and 4.6: two classes in the plane, and uniform noise that no model is trained on.
extends: common/chapter4.yaml
components:
  hidden: [32, 16]
  classifier_hidden: [32, 16]
  mimo_hidden: [64, 32]
  ata_lower: {sweep: [1, 10]}
epochs: 40
data:
  use: open_set
  source:
    sweep:
      - {use: half_moons, outliers: 300}
      - {use: xor_circles, outliers: 300}
      - {use: bounding_gaussians, outliers: 300}
  inliers: [1]
  rest: [0]
  outliers: [2]
preprocess: [{use: standardize}]
optimizer: {use: adam, lr: 1e-2}
metrics: [auroc, inlier_f1, brier]
select: val/brier  # a ranking is perfect long before the probabilities have settled
