# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  informer:
    test/f1: [95.9]
    outliers/uncertainty_auroc: [81.6]
    shift1/uncertainty_auroc: [98.7]
    shift2/uncertainty_auroc: [98.9]
    outliers/auroc: [82.4]
    shift1/auroc: [99.4]
    shift2/auroc: [99.4]
  duq:
    test/f1: [96.2]
    outliers/auroc: [63.8]
    shift1/auroc: [84.5]
    shift2/auroc: [83.1]
  softmax:
    test/f1: [96.1]
    outliers/uncertainty_auroc: [74.8]
    shift1/uncertainty_auroc: [89.2]
    shift2/uncertainty_auroc: [86.3]
    outliers/auroc: [74.6]
    shift1/auroc: [88.9]
    shift2/auroc: [86.1]
  mimo:
    test/f1: [95.1]
    outliers/uncertainty_auroc: [64.7]
    shift1/uncertainty_auroc: [92.3]
    shift2/uncertainty_auroc: [90.8]
    outliers/auroc: [64.1]
    shift1/auroc: [91.2]
    shift2/auroc: [90.2]
  deep_ensemble:
    test/f1: [96.1]
    outliers/uncertainty_auroc: [75.8]
    shift1/uncertainty_auroc: [91.2]
    shift2/uncertainty_auroc: [90.3]
    outliers/auroc: [75.7]
    shift1/auroc: [90.8]
    shift2/auroc: [90.0]
