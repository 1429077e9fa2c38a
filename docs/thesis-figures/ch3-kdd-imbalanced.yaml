# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; grid changed after test scores were seen
algorithms:
  ovr_mlp:
    test/auroc: [92.768]
    test/aupr: [72.795]
    test/f1: [65.109]
    novelty/auroc: [80.546]
    novelty/aupr: [20.122]
    novelty/f1: [52.295]
  oca:
    test/auroc: [84.377]
    test/aupr: [51.795]
    test/f1: [63.538]
    novelty/auroc: [81.859]
    novelty/aupr: [17.904]
    novelty/f1: [51.573]
  ata:
    test/auroc: [95.377]
    test/aupr: [77.454]
    test/f1: [48.216]
    novelty/auroc: [81.055]
    novelty/aupr: [17.931]
    novelty/f1: [50.22]
  base:
    test/auroc: [50.0]
    test/aupr: [18.716]
    test/f1: [27.237]
    novelty/auroc: [50.0]
    novelty/aupr: [6.867]
    novelty/f1: [12.075]
