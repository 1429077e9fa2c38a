# Written by `python -m mlgym_openset record`. Per cent: [mean, deviation].
how: Holdout, one seed
algorithms:
  ovr_mlp:
    test/auroc: [91.92]
    test/aupr: [72.86]
    test/f1: [44.838]
    novelty/auroc: [70.523]
    novelty/aupr: [12.403]
    novelty/f1: [48.222]
  oca:
    test/auroc: [85.171]
    test/aupr: [52.704]
    test/f1: [63.555]
    novelty/auroc: [83.631]
    novelty/aupr: [19.119]
    novelty/f1: [51.587]
  ata:
    test/auroc: [91.279]
    test/aupr: [68.435]
    test/f1: [46.2]
    novelty/auroc: [70.483]
    novelty/aupr: [13.243]
    novelty/f1: [51.243]
  sae:
    test/auroc: [94.782]
    test/aupr: [78.906]
    test/f1: [77.706]
    novelty/auroc: [45.295]
    novelty/aupr: [9.078]
    novelty/f1: [52.107]
  asae:
    test/auroc: [93.837]
    test/aupr: [77.643]
    test/f1: [75.959]
    novelty/auroc: [46.25]
    novelty/aupr: [9.19]
    novelty/f1: [52.092]
  saer:
    test/auroc: [94.806]
    test/aupr: [78.759]
    test/f1: [77.673]
    novelty/auroc: [44.73]
    novelty/aupr: [9.76]
    novelty/f1: [52.006]
  asaer:
    test/auroc: [94.621]
    test/aupr: [78.929]
    test/f1: [75.801]
    novelty/auroc: [40.325]
    novelty/aupr: [9.132]
    novelty/f1: [52.136]
  base:
    test/auroc: [50.0]
    test/aupr: [18.716]
    test/f1: [27.237]
    novelty/auroc: [50.0]
    novelty/aupr: [6.867]
    novelty/f1: [12.075]
