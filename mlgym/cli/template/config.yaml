# Run with: mlgym run --config config.yaml
plugins: [my_models.py]
seed: 0
epochs: 15
batch_size: 64
data: {use: digits}                 # or your own: {use: table, path: my.csv, target: label}
preprocess: [{use: standardize}]    # fitted on each job's training rows only
model: {use: tiny, width: 64}
optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3, 1e-3]}, weight_decay: {sweep: [0, 1e-3]}}
metrics: [accuracy, f1]
select: val/accuracy                # picks the epoch and the config
validation: {use: holdout, val: 0.2, test: 0.2}
early_stopping: {use: patience, epochs: 5}
