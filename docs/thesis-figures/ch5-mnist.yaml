# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; release 0.1.0
algorithms:
  informer:
    test/f1: [99.0]
    outliers/uncertainty_auroc: [90.7]
    shift1/uncertainty_auroc: [99.2]
    shift2/uncertainty_auroc: [94.5]
    outliers/auroc: [88.7]
    shift1/auroc: [99.1]
    shift2/auroc: [94.3]
  duq:
    test/f1: [98.7]
    outliers/auroc: [88.8]
    shift1/auroc: [91.7]
    shift2/auroc: [84.6]
  softmax:
    test/f1: [98.8]
    outliers/uncertainty_auroc: [91.7]
    shift1/uncertainty_auroc: [83.2]
    shift2/uncertainty_auroc: [89.0]
    outliers/auroc: [91.7]
    shift1/auroc: [83.2]
    shift2/auroc: [89.0]
  mimo:
    test/f1: [98.1]
    outliers/uncertainty_auroc: [89.5]
    shift1/uncertainty_auroc: [87.8]
    shift2/uncertainty_auroc: [88.0]
    outliers/auroc: [89.5]
    shift1/auroc: [87.7]
    shift2/auroc: [87.9]
  deep_ensemble:
    test/f1: [98.8]
    outliers/uncertainty_auroc: [92.9]
    shift1/uncertainty_auroc: [84.7]
    shift2/uncertainty_auroc: [90.2]
    outliers/auroc: [92.9]
    shift1/auroc: [84.7]
    shift2/auroc: [90.2]
