# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  ata:
    test/auroc: [94.4]
    test/f1: [82.7]
    test/aupr: [92.8]
  ovr_mlp:
    test/auroc: [91.2]
    test/f1: [82.7]
    test/aupr: [90.0]
  oca:
    test/auroc: [92.3]
    test/f1: [83.6]
    test/aupr: [88.5]
  sae:
    test/aupr: [91.5]
  asae:
    test/aupr: [90.8]
  saer:
    test/aupr: [91.5]
  asaer:
    test/aupr: [90.4]
  base:
    test/aupr: [48.3]
