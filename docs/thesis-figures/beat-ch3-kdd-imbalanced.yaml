# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  mlp:
    test/auroc: [75.247]
    test/aupr: [68.395]
    test/f1: [55.938]
    novelty/auroc: [77.203]
    novelty/aupr: [19.881]
    novelty/f1: [49.338]
  lightgbm:
    test/auroc: [97.192]
    test/aupr: [89.357]
    test/f1: [58.377]
    novelty/auroc: [87.159]
    novelty/aupr: [30.403]
    novelty/f1: [49.338]
  neighbour_distance:
    test/auroc: [92.112]
    test/aupr: [61.663]
    test/f1: [82.076]
    novelty/auroc: [64.533]
    novelty/aupr: [13.938]
    novelty/f1: [55.628]
  ensemble:
    test/auroc: [96.941]
    test/aupr: [87.655]
    test/f1: [61.596]
    novelty/auroc: [82.595]
    novelty/aupr: [25.655]
    novelty/f1: [52.084]
  base:
    test/auroc: [50.0]
    test/aupr: [18.716]
    test/f1: [27.237]
    novelty/auroc: [50.0]
    novelty/aupr: [6.867]
    novelty/f1: [12.075]
