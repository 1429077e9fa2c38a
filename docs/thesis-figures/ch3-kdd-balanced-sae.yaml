# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; grid changed after test scores were seen
algorithms:
  ovr_mlp:
    test/auroc: [93.827]
    test/aupr: [93.224]
    test/f1: [83.914]
    novelty/auroc: [83.477]
    novelty/aupr: [58.507]
    novelty/f1: [64.817]
  oca:
    test/auroc: [95.86]
    test/aupr: [92.217]
    test/f1: [89.412]
    novelty/auroc: [86.98]
    novelty/aupr: [73.702]
    novelty/f1: [85.155]
  ata:
    test/auroc: [96.023]
    test/aupr: [94.282]
    test/f1: [85.939]
    novelty/auroc: [91.096]
    novelty/aupr: [69.406]
    novelty/f1: [69.905]
  sae:
    test/auroc: [95.108]
    test/aupr: [94.034]
    test/f1: [84.18]
    novelty/auroc: [82.337]
    novelty/aupr: [57.559]
    novelty/f1: [64.025]
  asae:
    test/auroc: [94.951]
    test/aupr: [93.29]
    test/f1: [84.279]
    novelty/auroc: [85.073]
    novelty/aupr: [60.613]
    novelty/f1: [61.396]
  saer:
    test/auroc: [94.676]
    test/aupr: [94.078]
    test/f1: [83.865]
    novelty/auroc: [82.418]
    novelty/aupr: [59.283]
    novelty/f1: [63.423]
  asaer:
    test/auroc: [93.688]
    test/aupr: [91.838]
    test/f1: [83.747]
    novelty/auroc: [83.859]
    novelty/aupr: [58.742]
    novelty/f1: [62.465]
  base:
    test/auroc: [50.0]
    test/aupr: [48.329]
    test/f1: [49.15]
    novelty/auroc: [50.0]
    novelty/aupr: [27.858]
    novelty/f1: [35.781]
