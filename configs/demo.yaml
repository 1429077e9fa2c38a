# Twelve settings of a small network on scikit-learn's digits, three seeds each.
seed: {sweep: [0, 1, 2]}
epochs: 20
batch_size: 64
data: {use: digits}
preprocess: [{use: standardize}]
model: {use: mlp, hidden: [64, 32], dropout: 0.1}
optimizer: {use: adam, lr: {sweep: [3e-2, 1e-2, 3e-3, 1e-3]}, weight_decay: {sweep: [0, 1e-4, 1e-2]}}
metrics: [accuracy, f1]
select: val/accuracy
validation: {use: holdout, val: 0.2, test: 0.2}
early_stopping: {use: patience, epochs: 5}
