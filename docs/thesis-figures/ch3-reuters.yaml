# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [99.996]
    test/aupr: [99.359]
    test/f1: [92.808]
  oca:
    test/auroc: [70.677]
    test/aupr: [1.264]
    test/f1: [49.473]
  ata:
    test/auroc: [99.98]
    test/aupr: [96.148]
    test/f1: [97.988]
  base:
    test/auroc: [50.0]
    test/aupr: [0.582]
    test/f1: [1.15]
