extends: [common/images.yaml, common/chapter4-several.yaml]
data:
  use: open_set
  source: {use: mnist}
  inliers: [2, 7]
  rest: [0, 1, 3, 4, 9]
  outliers: [5, 6, 8]
  shift: {shift1: {ref: fashion_mnist_shift}, shift2: {ref: letters_shift}}
  multi_class: {ref: multi_class}
