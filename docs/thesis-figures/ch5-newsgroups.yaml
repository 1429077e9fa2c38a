# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0, with GloVe-50
algorithms:
  informer:
    test/f1: [87.7]
    outliers/uncertainty_auroc: [70.1]
    shift1/uncertainty_auroc: [94.4]
    shift2/uncertainty_auroc: [95.1]
    outliers/auroc: [65.5]
    shift1/auroc: [97.9]
    shift2/auroc: [98.2]
  duq:
    test/f1: [87.2]
    outliers/auroc: [73.6]
    shift1/auroc: [73.8]
    shift2/auroc: [72.4]
  softmax:
    test/f1: [88.2]
    outliers/uncertainty_auroc: [75.9]
    shift1/uncertainty_auroc: [82.0]
    shift2/uncertainty_auroc: [76.8]
    outliers/auroc: [75.6]
    shift1/auroc: [81.3]
    shift2/auroc: [77.3]
  mimo:
    test/f1: [86.9]
    outliers/uncertainty_auroc: [76.3]
    shift1/uncertainty_auroc: [83.2]
    shift2/uncertainty_auroc: [82.6]
    outliers/auroc: [76.1]
    shift1/auroc: [81.9]
    shift2/auroc: [79.9]
  deep_ensemble:
    test/f1: [87.9]
    outliers/uncertainty_auroc: [80.0]
    shift1/uncertainty_auroc: [89.2]
    shift2/uncertainty_auroc: [82.8]
    outliers/auroc: [79.8]
    shift1/auroc: [88.7]
    shift2/auroc: [82.8]
