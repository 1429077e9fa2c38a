# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0, with GloVe-50
algorithms:
  ata:
    test/auroc: [99.9]
    test/f1: [88.0]
    test/aupr: [90.4]
  ovr_mlp:
    test/auroc: [100.0]
    test/f1: [89.9]
    test/aupr: [92.9]
  oca:
    test/auroc: [73.6]
    test/f1: [49.5]
    test/aupr: [1.4]
  sae:
    test/aupr: [91.3]
  asae:
    test/aupr: [89.2]
  saer:
    test/aupr: [91.3]
  asaer:
    test/aupr: [90.0]
  base:
    test/aupr: [0.6]
