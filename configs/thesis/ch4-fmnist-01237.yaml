extends: [common/images.yaml, common/chapter4-several.yaml]
data:
  use: open_set
  source: {use: fashion_mnist}
  inliers: [0, 1, 2, 3, 7]
  rest: [4, 9]
  outliers: [5, 6, 8]
  shift: {shift1: {ref: mnist_shift}, shift2: {ref: letters_shift}}
  multi_class: {ref: multi_class}
