extends: [common/images.yaml, common/chapter5.yaml]
epochs: 30
data:
  use: open_set
  source: {use: mnist}
  inliers: [0, 2, 4, 6, 8]
  outliers: [1, 3, 5, 7, 9]
  shift: {shift1: {ref: fashion_mnist_shift}, shift2: {ref: letters_shift}}
  multi_class: true
