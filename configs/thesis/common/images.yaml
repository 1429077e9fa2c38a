# The image datasets. Only their test parts serve as shifts.
components:
  mnist_shift: {use: part, source: {use: mnist}, name: test}
  fashion_mnist_shift: {use: part, source: {use: fashion_mnist}, name: test}
  letters_shift: {use: emnist_letters}

  hidden: [256, 128]
  classifier_hidden: [410, 256, 128, 64, 43]
  mimo_hidden: [120, 32, 16]
  ata_lower: 1
epochs: 15
batch_size: 128
preprocess: [{use: standardize, per: all}]
optimizer: {use: adam, lr: 1e-3}
