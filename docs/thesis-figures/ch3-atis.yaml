# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0, with GloVe-50
algorithms:
  ata:
    test/auroc: [94.9]
    test/f1: [88.8]
    test/aupr: [87.5]
  ovr_mlp:
    test/auroc: [96.9]
    test/f1: [91.6]
    test/aupr: [93.5]
  oca:
    test/auroc: [84.8]
    test/f1: [71.1]
    test/aupr: [70.8]
  sae:
    test/aupr: [94.4]
  asae:
    test/aupr: [93.9]
  saer:
    test/aupr: [94.4]
  asaer:
    test/aupr: [94.6]
  base:
    test/aupr: [27.6]
