# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [99.996]
    test/aupr: [99.359]
    test/f1: [92.808]
  oca:
    test/auroc: [68.06]
    test/aupr: [1.334]
    test/f1: [51.122]
  ata:
    test/auroc: [99.98]
    test/aupr: [96.148]
    test/f1: [97.988]
  sae:
    test/auroc: [99.996]
    test/aupr: [99.359]
    test/f1: [91.318]
  asae:
    test/auroc: [100.0]
    test/aupr: [100.0]
    test/f1: [87.402]
  saer:
    test/auroc: [100.0]
    test/aupr: [100.0]
    test/f1: [92.808]
  asaer:
    test/auroc: [99.996]
    test/aupr: [99.359]
    test/f1: [87.402]
  base:
    test/auroc: [50.0]
    test/aupr: [0.582]
    test/f1: [1.15]
