# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  ata:
    test/auroc: [82.7]
    test/f1: [51.4]
    test/aupr: [18.3]
  ovr_mlp:
    test/auroc: [70.1]
    test/f1: [52.5]
    test/aupr: [16.9]
  oca:
    test/auroc: [87.3]
    test/f1: [50.5]
    test/aupr: [22.3]
  sae:
    test/aupr: [17.0]
  asae:
    test/aupr: [16.1]
  saer:
    test/aupr: [9.6]
  asaer:
    test/aupr: [15.9]
  base:
    test/aupr: [6.9]
