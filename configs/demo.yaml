# Two models learn to tell the digits 2, 4 and 7 from four others, and then meet three that they have never seen.
# Compare their scores on the split `outliers`.
seed: {sweep: [0, 1, 2]}
epochs: 40
batch_size: 64
data: {use: open_set, source: {use: digits}, inliers: [2, 4, 7], rest: [0, 1, 3, 9], outliers: [5, 6, 8]}
preprocess: [{use: standardize, per: all}]
model: {sweep: [{use: dae, hidden: [64, 32]}, {use: mlp, hidden: [64, 32]}]}
optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}}
metrics: [auroc, aupr, f1]
select: val/aupr
validation: {use: holdout, val: 0.2, test: 0.2}
