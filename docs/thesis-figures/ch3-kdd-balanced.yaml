# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [92.824]
    test/aupr: [92.738]
    test/f1: [81.672]
    novelty/auroc: [88.05]
    novelty/aupr: [63.395]
    novelty/f1: [67.816]
  oca:
    test/auroc: [90.726]
    test/aupr: [84.272]
    test/f1: [83.295]
    novelty/auroc: [90.065]
    novelty/aupr: [65.642]
    novelty/f1: [71.054]
  ata:
    test/auroc: [91.911]
    test/aupr: [91.501]
    test/f1: [84.226]
    novelty/auroc: [88.19]
    novelty/aupr: [67.165]
    novelty/f1: [71.645]
  base:
    test/auroc: [50.0]
    test/aupr: [48.329]
    test/f1: [49.15]
    novelty/auroc: [50.0]
    novelty/aupr: [27.858]
    novelty/f1: [35.781]
