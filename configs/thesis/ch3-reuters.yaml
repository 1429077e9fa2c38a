extends: common/chapter3.yaml
epochs: 25
data: {use: reuters, grouping: imbalanced, embedding: {ref: embedding}}
