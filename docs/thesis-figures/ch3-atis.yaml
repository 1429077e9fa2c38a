# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [98.894]
    test/aupr: [97.442]
    test/f1: [93.958]
  oca:
    test/auroc: [87.475]
    test/aupr: [76.443]
    test/f1: [78.58]
  ata:
    test/auroc: [98.675]
    test/aupr: [96.123]
    test/f1: [93.626]
  base:
    test/auroc: [50.0]
    test/aupr: [27.645]
    test/f1: [35.604]
