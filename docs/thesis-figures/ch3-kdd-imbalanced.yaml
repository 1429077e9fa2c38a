# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [95.161]
    test/aupr: [80.504]
    test/f1: [77.373]
    novelty/auroc: [42.519]
    novelty/aupr: [8.945]
    novelty/f1: [51.823]
  oca:
    test/auroc: [84.377]
    test/aupr: [51.795]
    test/f1: [63.538]
    novelty/auroc: [81.859]
    novelty/aupr: [17.909]
    novelty/f1: [51.573]
  ata:
    test/auroc: [91.005]
    test/aupr: [68.225]
    test/f1: [46.339]
    novelty/auroc: [69.566]
    novelty/aupr: [13.05]
    novelty/f1: [51.25]
  base:
    test/auroc: [50.0]
    test/aupr: [18.716]
    test/f1: [27.237]
    novelty/auroc: [50.0]
    novelty/aupr: [6.867]
    novelty/f1: [12.075]
