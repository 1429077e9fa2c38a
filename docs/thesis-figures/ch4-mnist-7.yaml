# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  dae:
    test/auroc: [99.9]
    outliers/auroc: [99.9]
    shift1/auroc: [99.9]
    shift2/auroc: [99.9]
    test/aupr: [99.5]
    test/inlier_f1: [97.0]
  ata:
    test/auroc: [99.5]
    outliers/auroc: [99.5]
    shift1/auroc: [97.6]
    shift2/auroc: [98.4]
    test/aupr: [99.0]
    test/inlier_f1: [97.1]
  oca:
    test/auroc: [95.0]
    outliers/auroc: [99.4]
    shift1/auroc: [98.5]
    shift2/auroc: [98.9]
    test/aupr: [85.2]
    test/inlier_f1: [76.1]
  ovr_mlp:
    test/auroc: [99.9]
    outliers/auroc: [99.9]
    shift1/auroc: [99.7]
    shift2/auroc: [99.4]
    test/aupr: [99.5]
    test/inlier_f1: [97.4]
  mimo:
    test/auroc: [98.9]
    outliers/auroc: [99.3]
    shift1/auroc: [97.3]
    shift2/auroc: [98.4]
    test/aupr: [96.3]
    test/inlier_f1: [92.2]
  base:
    test/auroc: [50.0]
    outliers/auroc: [50.0]
    shift1/auroc: [50.0]
    shift2/auroc: [50.0]
    test/aupr: [14.3]
    test/inlier_f1: [22.3]
