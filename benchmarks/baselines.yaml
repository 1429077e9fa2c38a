description: A network, a linear model, boosting, a forest and their ensemble, for any small table. It lacks only `data`.
model:
  sweep:
    - {use: mlp, hidden: [64, 64], dropout: {sweep: linear, start: 0.05, stop: 0.4}}
    - {use: logistic_regression, C: {sweep: log, start: 0.003, stop: 30}, max_iter: 500}
    - use: lightgbm
      n_estimators: 250
      learning_rate: {sweep: log, start: 0.015, stop: 0.12}
      num_leaves: {sweep: log, start: 4, stop: 24, integers: true}
      min_child_samples: {sweep: log, start: 2, stop: 30, integers: true}
      colsample_bytree: {sweep: linear, start: 0.3, stop: 1}
      extra_trees: {sweep: [false, true]}
      subsample: 0.8
      subsample_freq: 1
    - {use: random_forest, n_estimators: 100, max_features: 0.33}
epochs: 50
optimizer:
  use: adamw
  lr: {sweep: log, start: 0.001, stop: 0.02}
  weight_decay: {sweep: log, start: 0.001, stop: 0.3}
search: {use: tpe, trials: 12}
ensemble: greedy
validation: {use: nested_cv, outer_folds: 5, inner_folds: 5}
