# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  full:
    test/auroc: [97.0]
    outliers/auroc: [99.3]
    shift1/auroc: [98.9]
    shift2/auroc: [99.1]
    test/inlier_f1: [0.5]
  no_classifier:
    test/auroc: [99.8]
    outliers/auroc: [99.5]
    shift1/auroc: [98.9]
    shift2/auroc: [99.4]
    test/inlier_f1: [0.0]
  inliers_only:
    test/auroc: [83.4]
    outliers/auroc: [98.8]
    shift1/auroc: [98.5]
    shift2/auroc: [95.0]
    test/inlier_f1: [0.0]
  classifier:
    test/auroc: [99.9]
    outliers/auroc: [99.5]
    shift1/auroc: [95.6]
    shift2/auroc: [99.0]
    test/inlier_f1: [98.4]
  classifier_and_boundary:
    test/auroc: [99.8]
    outliers/auroc: [99.6]
    shift1/auroc: [98.1]
    shift2/auroc: [99.4]
    test/inlier_f1: [87.4]
