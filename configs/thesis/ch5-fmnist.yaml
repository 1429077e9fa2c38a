extends: [common/images.yaml, common/chapter5.yaml]
epochs: 30
data:
  use: open_set
  source: {use: fashion_mnist}
  inliers: [0, 1, 2, 3, 7]
  outliers: [4, 5, 6, 8, 9]
  shift: {shift1: {ref: mnist_shift}, shift2: {ref: letters_shift}}
  multi_class: true
