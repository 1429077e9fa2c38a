# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Cross-validation and a refit, one seed
algorithms:
  mlp:
    test/auroc: [100.0]
    test/aupr: [100.0]
    test/f1: [96.129]
  lightgbm:
    test/auroc: [100.0]
    test/aupr: [100.0]
    test/f1: [83.26]
  neighbour_distance:
    test/auroc: [62.567]
    test/aupr: [0.78]
    test/f1: [31.74]
  ensemble:
    test/auroc: [100.0]
    test/aupr: [100.0]
    test/f1: [100.0]
  base:
    test/auroc: [50.0]
    test/aupr: [0.582]
    test/f1: [1.15]
