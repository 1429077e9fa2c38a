# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  dae:
    test/auroc: [99.8]
    outliers/auroc: [97.5]
    shift1/auroc: [99.9]
    shift2/auroc: [99.9]
    test/aupr: [98.6]
    test/inlier_f1: [96.1]
  ata:
    test/auroc: [99.5]
    outliers/auroc: [96.0]
    shift1/auroc: [99.1]
    shift2/auroc: [99.4]
    test/aupr: [98.2]
    test/inlier_f1: [96.0]
  oca:
    test/auroc: [99.2]
    outliers/auroc: [96.1]
    shift1/auroc: [99.7]
    shift2/auroc: [99.7]
    test/aupr: [95.7]
    test/inlier_f1: [90.9]
  ovr_mlp:
    test/auroc: [99.9]
    outliers/auroc: [91.6]
    shift1/auroc: [99.2]
    shift2/auroc: [98.6]
    test/aupr: [99.5]
    test/inlier_f1: [96.9]
  mimo:
    test/auroc: [99.8]
    outliers/auroc: [92.8]
    shift1/auroc: [93.0]
    shift2/auroc: [94.1]
    test/aupr: [98.5]
    test/inlier_f1: [94.4]
  base:
    test/auroc: [50.0]
    outliers/auroc: [50.0]
    shift1/auroc: [50.0]
    shift2/auroc: [50.0]
    test/aupr: [14.3]
    test/inlier_f1: [22.2]
