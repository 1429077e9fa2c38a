# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  mlp:
    test/auroc: [86.768]
    test/aupr: [89.507]
    test/f1: [85.011]
    novelty/auroc: [87.328]
    novelty/aupr: [69.864]
    novelty/f1: [73.307]
  lightgbm:
    test/auroc: [97.661]
    test/aupr: [97.412]
    test/f1: [87.972]
    novelty/auroc: [94.034]
    novelty/aupr: [78.265]
    novelty/f1: [60.973]
  neighbour_distance:
    test/auroc: [95.126]
    test/aupr: [92.549]
    test/f1: [86.918]
    novelty/auroc: [88.633]
    novelty/aupr: [80.483]
    novelty/f1: [85.025]
  ensemble:
    test/auroc: [97.07]
    test/aupr: [95.948]
    test/f1: [86.519]
    novelty/auroc: [93.721]
    novelty/aupr: [79.368]
    novelty/f1: [76.427]
  base:
    test/auroc: [50.0]
    test/aupr: [48.329]
    test/f1: [49.15]
    novelty/auroc: [50.0]
    novelty/aupr: [27.858]
    novelty/f1: [35.781]
