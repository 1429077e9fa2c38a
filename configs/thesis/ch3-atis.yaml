extends: common/chapter3.yaml
epochs: 60
data: {use: atis, grouping: imbalanced, embedding: {ref: embedding}}
validation: {use: holdout}
