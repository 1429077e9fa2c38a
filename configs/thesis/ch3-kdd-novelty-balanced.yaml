extends: common/chapter3.yaml
epochs: 8
batch_size: 256
data: {use: nsl_kdd, grouping: novelty_balanced}
