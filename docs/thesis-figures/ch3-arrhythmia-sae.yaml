# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [90.423]
    test/aupr: [82.953]
    test/f1: [80.343]
  oca:
    test/auroc: [83.165]
    test/aupr: [58.379]
    test/f1: [76.97]
  ata:
    test/auroc: [87.5]
    test/aupr: [74.69]
    test/f1: [81.884]
  sae:
    test/auroc: [90.524]
    test/aupr: [82.855]
    test/f1: [80.343]
  asae:
    test/auroc: [90.222]
    test/aupr: [82.764]
    test/f1: [78.862]
  saer:
    test/auroc: [90.625]
    test/aupr: [82.353]
    test/f1: [80.513]
  asaer:
    test/auroc: [91.331]
    test/aupr: [83.333]
    test/f1: [77.778]
  base:
    test/auroc: [50.0]
    test/aupr: [20.513]
    test/f1: [29.091]
