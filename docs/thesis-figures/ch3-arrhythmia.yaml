# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [90.423]
    test/aupr: [82.953]
    test/f1: [80.343]
  oca:
    test/auroc: [83.065]
    test/aupr: [56.58]
    test/f1: [74.722]
  ata:
    test/auroc: [88.71]
    test/aupr: [74.684]
    test/f1: [81.196]
  base:
    test/auroc: [50.0]
    test/aupr: [20.513]
    test/f1: [29.091]
