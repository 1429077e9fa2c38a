extends: common/chapter3.yaml
components: {sampling: shuffled}
epochs: 8
batch_size: 256
data: {use: nsl_kdd, grouping: novelty_balanced}
