# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0, with GloVe-50
algorithms:
  informer:
    test/f1: [88.8]
    outliers/uncertainty_auroc: [87.6]
    shift1/uncertainty_auroc: [92.3]
    shift2/uncertainty_auroc: [95.4]
    outliers/auroc: [89.2]
    shift1/auroc: [96.4]
    shift2/auroc: [98.4]
  duq:
    test/f1: [86.7]
    outliers/auroc: [84.5]
    shift1/auroc: [78.5]
    shift2/auroc: [75.7]
  softmax:
    test/f1: [90.6]
    outliers/uncertainty_auroc: [83.0]
    shift1/uncertainty_auroc: [83.0]
    shift2/uncertainty_auroc: [81.9]
    outliers/auroc: [82.8]
    shift1/auroc: [82.8]
    shift2/auroc: [81.6]
  mimo:
    test/f1: [88.6]
    outliers/uncertainty_auroc: [90.7]
    shift1/uncertainty_auroc: [84.6]
    shift2/uncertainty_auroc: [87.5]
    outliers/auroc: [90.0]
    shift1/auroc: [84.4]
    shift2/auroc: [88.0]
  deep_ensemble:
    test/f1: [88.8]
    outliers/uncertainty_auroc: [88.5]
    shift1/uncertainty_auroc: [90.6]
    shift2/uncertainty_auroc: [85.8]
    outliers/auroc: [87.9]
    shift1/auroc: [89.7]
    shift2/auroc: [85.7]
