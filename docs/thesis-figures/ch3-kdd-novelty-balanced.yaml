# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  ata:
    test/auroc: [90.6]
    test/f1: [57.1]
    test/aupr: [67.2]
  ovr_mlp:
    test/auroc: [79.8]
    test/f1: [60.6]
    test/aupr: [55.6]
  oca:
    test/auroc: [92.2]
    test/f1: [79.5]
    test/aupr: [69.9]
  sae:
    test/aupr: [57.7]
  asae:
    test/aupr: [54.8]
  saer:
    test/aupr: [57.7]
  asaer:
    test/aupr: [54.9]
  base:
    test/aupr: [27.9]
