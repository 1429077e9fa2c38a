extends: common/nsl-kdd.yaml
components:
  outliers: {use: nsl_kdd, grouping: outlier_imbalanced, one_hot: true}
  novelties: {use: nsl_kdd, grouping: novelty_imbalanced, one_hot: true}
epochs: 8
