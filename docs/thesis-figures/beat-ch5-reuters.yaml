# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Nested cross-validation, 5 outer folds, one seed
algorithms:
  mlp:
    test/f1: [93.71, 0.963]
    test/auroc: [99.812, 0.056]
    outliers/f1: [93.71, 0.963]
    outliers/auroc: [94.133, 0.52]
    shift1/f1: [93.71, 0.963]
    shift1/auroc: [94.689, 0.329]
    shift2/f1: [93.71, 0.963]
    shift2/auroc: [97.713, 0.523]
  lightgbm:
    test/f1: [92.266, 1.048]
    test/auroc: [99.712, 0.091]
    outliers/f1: [92.266, 1.048]
    outliers/auroc: [92.074, 0.644]
    shift1/f1: [92.266, 1.048]
    shift1/auroc: [91.532, 0.841]
    shift2/f1: [92.266, 1.048]
    shift2/auroc: [94.971, 0.593]
  neighbour_distance:
    test/f1: [92.38, 0.879]
    test/auroc: [99.466, 0.12]
    outliers/f1: [92.38, 0.879]
    outliers/auroc: [91.782, 0.375]
    shift1/f1: [92.38, 0.879]
    shift1/auroc: [99.936, 0.018]
    shift2/f1: [92.38, 0.879]
    shift2/auroc: [99.919, 0.022]
  ensemble:
    test/f1: [93.885, 1.039]
    test/auroc: [99.831, 0.043]
    outliers/f1: [93.885, 1.039]
    outliers/auroc: [96.485, 0.337]
    shift1/f1: [93.885, 1.039]
    shift1/auroc: [99.54, 0.091]
    shift2/f1: [93.885, 1.039]
    shift2/auroc: [99.897, 0.047]
