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
  sae:
    test/auroc: [92.919]
    test/aupr: [93.027]
    test/f1: [81.56]
    novelty/auroc: [88.307]
    novelty/aupr: [65.101]
    novelty/f1: [68.553]
  asae:
    test/auroc: [92.909]
    test/aupr: [93.03]
    test/f1: [81.539]
    novelty/auroc: [88.234]
    novelty/aupr: [64.913]
    novelty/f1: [68.394]
  saer:
    test/auroc: [92.961]
    test/aupr: [92.981]
    test/f1: [81.551]
    novelty/auroc: [88.29]
    novelty/aupr: [65.008]
    novelty/f1: [68.663]
  asaer:
    test/auroc: [92.972]
    test/aupr: [93.001]
    test/f1: [81.591]
    novelty/auroc: [88.219]
    novelty/aupr: [64.821]
    novelty/f1: [68.467]
  base:
    test/auroc: [50.0]
    test/aupr: [48.329]
    test/f1: [49.15]
    novelty/auroc: [50.0]
    novelty/aupr: [27.858]
    novelty/f1: [35.781]
