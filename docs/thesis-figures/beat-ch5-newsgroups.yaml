# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Nested cross-validation, 5 outer folds, one seed
algorithms:
  mlp:
    test/f1: [94.226, 0.377]
    test/auroc: [99.46, 0.079]
    outliers/f1: [94.226, 0.377]
    outliers/auroc: [87.864, 0.62]
    shift1/f1: [94.226, 0.377]
    shift1/auroc: [93.167, 0.357]
    shift2/f1: [94.226, 0.377]
    shift2/auroc: [92.683, 0.898]
  lightgbm:
    test/f1: [93.15, 0.689]
    test/auroc: [99.349, 0.082]
    outliers/f1: [93.15, 0.689]
    outliers/auroc: [88.472, 0.736]
    shift1/f1: [93.15, 0.689]
    shift1/auroc: [93.221, 0.36]
    shift2/f1: [93.15, 0.689]
    shift2/auroc: [91.918, 0.81]
  neighbour_distance:
    test/f1: [96.351, 0.441]
    test/auroc: [99.712, 0.068]
    outliers/f1: [96.351, 0.441]
    outliers/auroc: [91.772, 0.855]
    shift1/f1: [96.351, 0.441]
    shift1/auroc: [98.848, 0.253]
    shift2/f1: [96.351, 0.441]
    shift2/auroc: [95.492, 0.719]
  ensemble:
    test/f1: [94.609, 0.422]
    test/auroc: [99.616, 0.044]
    outliers/f1: [94.609, 0.422]
    outliers/auroc: [92.335, 0.635]
    shift1/f1: [94.609, 0.422]
    shift1/auroc: [98.151, 0.194]
    shift2/f1: [94.609, 0.422]
    shift2/auroc: [96.547, 0.371]
