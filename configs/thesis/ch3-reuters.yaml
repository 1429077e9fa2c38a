extends: common/chapter3.yaml
epochs: 30
data: {use: reuters, grouping: imbalanced, embedding: {ref: embedding}}
