extends: common/chapter3.yaml
epochs: 80
data: {use: atis, grouping: imbalanced, embedding: {ref: embedding}}
validation: {use: holdout}
