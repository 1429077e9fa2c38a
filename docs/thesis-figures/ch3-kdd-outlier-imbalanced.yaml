# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  ata:
    test/auroc: [90.8]
    test/f1: [62.2]
    test/aupr: [69.3]
  ovr_mlp:
    test/auroc: [96.0]
    test/f1: [64.7]
    test/aupr: [82.3]
  oca:
    test/auroc: [86.3]
    test/f1: [62.6]
    test/aupr: [55.1]
  sae:
    test/aupr: [81.9]
  asae:
    test/aupr: [81.3]
  saer:
    test/aupr: [69.1]
  asaer:
    test/aupr: [80.6]
  base:
    test/aupr: [18.7]
