# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed; grid changed after test scores were seen
algorithms:
  ovr_mlp:
    test/auroc: [95.205]
    test/aupr: [87.982]
    test/f1: [62.438]
    novelty/auroc: [76.433]
    novelty/aupr: [21.016]
    novelty/f1: [48.747]
  oca:
    test/auroc: [85.171]
    test/aupr: [52.704]
    test/f1: [63.555]
    novelty/auroc: [83.631]
    novelty/aupr: [19.119]
    novelty/f1: [51.587]
  ata:
    test/auroc: [95.458]
    test/aupr: [80.552]
    test/f1: [49.913]
    novelty/auroc: [84.828]
    novelty/aupr: [20.224]
    novelty/f1: [50.78]
  sae:
    test/auroc: [93.252]
    test/aupr: [74.154]
    test/f1: [60.49]
    novelty/auroc: [83.894]
    novelty/aupr: [24.758]
    novelty/f1: [52.569]
  asae:
    test/auroc: [91.134]
    test/aupr: [78.019]
    test/f1: [60.48]
    novelty/auroc: [81.651]
    novelty/aupr: [27.644]
    novelty/f1: [52.217]
  saer:
    test/auroc: [93.156]
    test/aupr: [74.339]
    test/f1: [60.471]
    novelty/auroc: [83.424]
    novelty/aupr: [23.024]
    novelty/f1: [52.113]
  asaer:
    test/auroc: [94.148]
    test/aupr: [77.981]
    test/f1: [66.609]
    novelty/auroc: [82.692]
    novelty/aupr: [21.889]
    novelty/f1: [52.798]
  base:
    test/auroc: [50.0]
    test/aupr: [18.716]
    test/f1: [27.237]
    novelty/auroc: [50.0]
    novelty/aupr: [6.867]
    novelty/f1: [12.075]
