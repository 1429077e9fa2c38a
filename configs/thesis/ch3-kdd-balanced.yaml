extends: common/nsl-kdd.yaml
components:
  outliers: {use: nsl_kdd, grouping: outlier_balanced, one_hot: true}
  novelties: {use: nsl_kdd, grouping: novelty_balanced, one_hot: true}
  sampling: shuffled  # the classes are about equal
epochs: 5
