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
    test/auroc: [96.214]
    test/aupr: [92.674]
    test/f1: [89.593]
    novelty/auroc: [91.838]
    novelty/aupr: [75.318]
    novelty/f1: [84.75]
  ata:
    test/auroc: [96.385]
    test/aupr: [93.938]
    test/f1: [84.919]
    novelty/auroc: [91.196]
    novelty/aupr: [69.53]
    novelty/f1: [63.83]
  base:
    test/auroc: [50.0]
    test/aupr: [48.329]
    test/f1: [49.15]
    novelty/auroc: [50.0]
    novelty/aupr: [27.858]
    novelty/f1: [35.781]
