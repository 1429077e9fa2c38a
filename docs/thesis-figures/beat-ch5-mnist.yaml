# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  mlp:
    test/f1: [98.66]
    test/auroc: [99.975]
    outliers/f1: [98.66]
    outliers/auroc: [88.424]
    shift1/f1: [98.66]
    shift1/auroc: [86.908]
    shift2/f1: [98.66]
    shift2/auroc: [85.39]
  lightgbm:
    test/f1: [98.537]
    test/auroc: [99.974]
    outliers/f1: [98.537]
    outliers/auroc: [93.648]
    shift1/f1: [98.537]
    shift1/auroc: [90.466]
    shift2/f1: [98.537]
    shift2/auroc: [91.383]
  neighbour_distance:
    test/f1: [97.93]
    test/auroc: [99.933]
    outliers/f1: [97.93]
    outliers/auroc: [78.185]
    shift1/f1: [97.93]
    shift1/auroc: [97.808]
    shift2/f1: [97.93]
    shift2/auroc: [92.226]
  ensemble:
    test/f1: [98.677]
    test/auroc: [99.983]
    outliers/f1: [98.677]
    outliers/auroc: [93.505]
    shift1/f1: [98.677]
    shift1/auroc: [98.465]
    shift2/f1: [98.677]
    shift2/auroc: [94.873]
