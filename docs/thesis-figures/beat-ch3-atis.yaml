# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Cross-validation and a refit, one seed
algorithms:
  mlp:
    test/auroc: [99.432]
    test/aupr: [98.1]
    test/f1: [95.782]
  lightgbm:
    test/auroc: [98.201]
    test/aupr: [95.65]
    test/f1: [92.372]
  neighbour_distance:
    test/auroc: [88.186]
    test/aupr: [81.236]
    test/f1: [81.622]
  ensemble:
    test/auroc: [99.461]
    test/aupr: [98.055]
    test/f1: [95.718]
  base:
    test/auroc: [50.0]
    test/aupr: [27.645]
    test/f1: [35.604]
