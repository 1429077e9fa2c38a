extends: common/chapter3.yaml
epochs: 100
data: {use: arrhythmia, grouping: imbalanced}
validation: {use: holdout, val: 0.25, test: 0.25}
