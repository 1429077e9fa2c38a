# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  ata:
    test/auroc: [88.0]
    test/f1: [78.9]
    test/aupr: [78.4]
  ovr_mlp:
    test/auroc: [87.8]
    test/f1: [79.8]
    test/aupr: [78.2]
  oca:
    test/auroc: [84.0]
    test/f1: [75.6]
    test/aupr: [60.2]
  sae:
    test/aupr: [84.4]
  asae:
    test/aupr: [80.9]
  saer:
    test/aupr: [75.9]
  asaer:
    test/aupr: [82.0]
  base:
    test/aupr: [20.5]
