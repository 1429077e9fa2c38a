# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  mlp:
    test/f1: [96.032]
    test/auroc: [99.667]
    outliers/f1: [96.032]
    outliers/auroc: [64.164]
    shift1/f1: [96.032]
    shift1/auroc: [92.045]
    shift2/f1: [96.032]
    shift2/auroc: [90.698]
  lightgbm:
    test/f1: [96.306]
    test/auroc: [99.758]
    outliers/f1: [96.306]
    outliers/auroc: [63.647]
    shift1/f1: [96.306]
    shift1/auroc: [96.317]
    shift2/f1: [96.306]
    shift2/auroc: [95.782]
  neighbour_distance:
    test/f1: [94.653]
    test/auroc: [99.388]
    outliers/f1: [94.653]
    outliers/auroc: [83.952]
    shift1/f1: [94.653]
    shift1/auroc: [98.761]
    shift2/f1: [94.653]
    shift2/auroc: [99.052]
  ensemble:
    test/f1: [96.368]
    test/auroc: [99.705]
    outliers/f1: [96.368]
    outliers/auroc: [77.588]
    shift1/f1: [96.368]
    shift1/auroc: [98.706]
    shift2/f1: [96.368]
    shift2/auroc: [98.627]
