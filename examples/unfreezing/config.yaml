# Takes the earlier run's hidden layers on to the digits 5 to 9, and unfreezes them from the top. The jobs train as one stack.
#   mlgym run --config examples/unfreezing/pretrain.yaml --out examples/unfreezing/runs/pretrain
#   mlgym run --config examples/unfreezing/config.yaml
extends: pretrain.yaml
plugins: [unfreeze.py]
seed: {sweep: [0, 1]}
data: {use: filter, source: {use: digits}, labels: [5, 6, 7, 8, 9]}
init_from: {path: runs/pretrain, parameters: [layers.0, layers.2]}
optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}}
callbacks: [{use: unfreeze, epochs: {layers.2: 3, layers.0: 6}}]
metrics: [accuracy]
