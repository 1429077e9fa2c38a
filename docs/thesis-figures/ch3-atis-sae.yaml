# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [98.757]
    test/aupr: [97.639]
    test/f1: [93.755]
  oca:
    test/auroc: [87.247]
    test/aupr: [76.391]
    test/f1: [78.067]
  ata:
    test/auroc: [98.675]
    test/aupr: [96.123]
    test/f1: [93.626]
  sae:
    test/auroc: [98.468]
    test/aupr: [96.589]
    test/f1: [93.552]
  asae:
    test/auroc: [98.843]
    test/aupr: [97.65]
    test/f1: [94.208]
  saer:
    test/auroc: [98.862]
    test/aupr: [97.34]
    test/f1: [93.779]
  asaer:
    test/auroc: [97.976]
    test/aupr: [96.412]
    test/f1: [93.779]
  base:
    test/auroc: [50.0]
    test/aupr: [27.645]
    test/f1: [35.604]
