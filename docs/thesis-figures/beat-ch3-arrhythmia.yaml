# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Nested cross-validation, 5 outer folds, one seed
algorithms:
  mlp:
    test/auroc: [89.576, 6.804]
    test/aupr: [82.522, 8.163]
    test/f1: [83.507, 4.383]
  lightgbm:
    test/auroc: [94.4, 4.66]
    test/aupr: [87.079, 7.177]
    test/f1: [84.039, 2.759]
  neighbour_distance:
    test/auroc: [86.54, 3.512]
    test/aupr: [67.317, 12.333]
    test/f1: [77.686, 6.243]
  ensemble:
    test/auroc: [93.162, 3.201]
    test/aupr: [83.901, 6.432]
    test/f1: [83.938, 5.825]
  base:
    test/auroc: [50.0]
    test/aupr: [21.219]
    test/f1: [29.794]
