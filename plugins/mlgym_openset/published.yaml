# Published figures, in per cent, from Max Lübbering, "Utilization of Reconstructive Representation Learning for Robust
# Classification" (Bonn, 2023), and from Lübbering et al., "Utilizing Representation Learning for Robust Text
# Classification Under Datasetshift" (LWDA 2021). Means only. AUPR and F1 on unseen classes are left out, since they
# depend on how many rows were drawn. null marks a figure that was not published, or not legible in the copy at hand.
#
# `figures` holds a row for each config and method, in the order of `columns`. `methods` names the algorithm of the
# config that stands for a method, where that is not its name in lower case. `sources` names the config of a set-up
# that has none of its name, and the pattern of its scores' names where those are not the columns'.

"3.2":
  title: ATA on imbalanced data, outliers and novelties (F1 is macro)
  columns: [test/auroc, test/f1]
  methods: {MLP: {algorithm: ovr_mlp}}
  sources:
    ch3-kdd-outlier-imbalanced: {config: ch3-kdd-imbalanced}
    ch3-kdd-outlier-balanced: {config: ch3-kdd-balanced}
    ch3-kdd-novelty-imbalanced: {config: ch3-kdd-imbalanced, score: "novelty/{metric}"}
    ch3-kdd-novelty-balanced: {config: ch3-kdd-balanced, score: "novelty/{metric}"}
  figures:
    ch3-atis:
      ATA: [99.07, 95.77]
      MLP: [99.0, 94.64]
      OCA: [86.17, 74.51]
    ch3-reuters:
      ATA: [99.8, 97.76]
      MLP: [99.82, 97.34]
      OCA: [85.42, 71.26]
    ch3-arrhythmia:
      ATA: [92.26, 88.17]
      MLP: [89.46, 89.38]
      OCA: [80.65, 75.3]
    ch3-kdd-outlier-imbalanced:
      ATA: [97.36, 86.73]
      MLP: [93.93, 78.22]
      OCA: [92.75, 83.88]
    ch3-kdd-outlier-balanced:
      ATA: [97.1, 89.26]
      MLP: [93.96, 89.06]
      OCA: [95.68, 90.6]
    ch3-kdd-novelty-imbalanced:
      ATA: [82.34, 57.18]
      MLP: [61.54, 55.68]
      OCA: [80.48, 70.83]
    ch3-kdd-novelty-balanced:
      ATA: [92.11, 70.86]
      MLP: [89.31, 73.45]
      OCA: [93.15, 84.93]

"3.4":
  title: Supervised autoencoders (AUPR)
  columns: [test/aupr]
  methods: {MLP: {algorithm: ovr_mlp}}
  sources:
    ch3-atis: {config: ch3-atis-sae}
    ch3-reuters: {config: ch3-reuters-sae}
    ch3-arrhythmia: {config: ch3-arrhythmia-sae}
    ch3-kdd-outlier-imbalanced: {config: ch3-kdd-imbalanced-sae}
    ch3-kdd-outlier-balanced: {config: ch3-kdd-balanced-sae}
    ch3-kdd-novelty-imbalanced: {config: ch3-kdd-imbalanced-sae, score: "novelty/{metric}"}
    ch3-kdd-novelty-balanced: {config: ch3-kdd-balanced-sae, score: "novelty/{metric}"}
  figures:
    ch3-atis:
      MLP: [97.34]
      OCA: [75.09]
      ATA: [96.09]
      SAE: [98.51]
      ASAE: [98.1]
      SAER: [98.02]
      ASAER: [97.81]
      BASE: [27.65]
    ch3-reuters:
      MLP: [99.1]
      OCA: [49.16]
      ATA: [99.32]
      SAE: [99.31]
      ASAE: [99.37]
      SAER: [99.29]
      ASAER: [99.43]
      BASE: [0.58]
    ch3-arrhythmia:
      MLP: [78.02]
      OCA: [50.91]
      ATA: [82.39]
      SAE: [80.97]
      ASAE: [79.53]
      SAER: [73.52]
      ASAER: [83.04]
      BASE: [19.74]
    ch3-kdd-outlier-imbalanced:
      MLP: [77.27]
      OCA: [65.63]
      ATA: [74.86]
      SAE: [83.24]
      ASAE: [80.11]
      SAER: [80.53]
      ASAER: [77.87]
      BASE: [18.72]
    ch3-kdd-outlier-balanced:
      MLP: [93.26]
      OCA: [92.51]
      ATA: [95.35]
      SAE: [94.73]
      ASAE: [93.5]
      SAER: [93.21]
      ASAER: [90.42]
      BASE: [48.33]
    ch3-kdd-novelty-imbalanced:
      MLP: [14.48]
      OCA: [20.35]
      ATA: [20.66]
      SAE: [21.0]
      ASAE: [15.67]
      SAER: [19.78]
      ASAER: [21.34]
      BASE: [6.87]
    ch3-kdd-novelty-balanced:
      MLP: [75.95]
      OCA: [76.37]
      ATA: [69.06]
      SAE: [61.44]
      ASAE: [56.23]
      SAER: [75.31]
      ASAER: [66.46]
      BASE: [27.86]

"4.3":
  title: One class of interest
  columns: [test/auroc, outliers/auroc, shift1/auroc, shift2/auroc, shift3/auroc, test/aupr, test/inlier_f1]
  methods: {MLP: {algorithm: ovr_mlp}}
  weak: 5
  figures:
    ch4-atis:
      DAE: [98.6, 89.3, 99.0, 98.3, 96.1, 99.6, 97.9]
      ATA: [95.4, 87.4, 97.9, 99.0, 93.6, 98.9, 92.7]
      OCA: [72.0, 80.4, 97.9, 94.3, 92.3, 91.4, 64.1]
      MLP: [99.3, 85.3, 73.1, 82.0, 69.9, 99.8, 98.0]
      MIMO: [98.9, 87.6, 80.5, 95.7, 92.2, 99.8, 97.6]
      BASE: [50.0, 50.0, 50.0, 50.0, 50.0, 81.9, 31.0]
    ch4-newsgroups:
      DAE: [96.6, 94.6, 97.7, 97.1, 96.8, 86.0, 60.4]
      ATA: [94.8, 91.8, 97.2, 90.2, 96.2, 86.7, 74.7]
      OCA: [67.4, 63.5, 99.3, 99.4, 98.9, 28.4, 30.8]
      MLP: [97.5, 95.6, 91.5, 81.4, 95.9, 91.1, 79.6]
      MIMO: [97.1, 95.1, 84.6, 60.2, 88.0, 89.4, 81.9]
      BASE: [50.0, 50.0, 50.0, 50.0, 50.0, 11.4, 9.3]
    ch4-mnist-7:
      DAE: [99.3, 99.3, 99.3, 99.3, null, 98.3, 96.8]
      ATA: [99.1, 99.1, 98.6, 98.6, null, 98.7, 97.9]
      OCA: [94.9, 99.7, 99.9, 99.6, null, 82.2, 70.1]
      MLP: [99.8, 99.8, 99.8, 99.4, null, 99.3, 97.8]
      MIMO: [99.7, 99.7, 99.8, 99.4, null, 98.7, 95.4]
      BASE: [50.0, 50.0, 50.0, 50.0, null, 14.6, 11.3]
    ch4-fmnist-7:
      DAE: [99.2, 97.6, 99.3, 99.4, null, 96.8, 95.6]
      ATA: [98.9, 96.9, 98.4, 98.6, null, 97.9, 96.6]
      OCA: [98.9, 98.1, 99.9, 99.9, null, 93.3, 85.8]
      MLP: [99.9, 90.8, 86.8, 90.6, null, 99.5, 96.5]
      MIMO: [99.8, 95.9, 94.0, 95.8, null, 99.0, 95.9]
      BASE: [50.0, 50.0, 50.0, 50.0, null, 14.3, 11.1]

"4.4":
  title: Several classes of interest
  columns: [test/auroc, outliers/auroc, shift1/auroc, shift2/auroc, shift3/auroc, test/aupr, test/inlier_f1]
  methods: {MLP: {algorithm: ovr_mlp}}
  weak: 5
  figures:
    ch4-reuters:
      DAE: [99.2, 98.9, 99.5, 99.3, 96.3, 99.7, 99.0]
      ATA: [99.4, 99.4, 97.0, 98.1, 93.1, 99.8, 97.8]
      OCA: [78.3, 75.1, 98.6, 98.4, 79.7, 92.7, 73.5]
      C2AE: [83.3, 76.6, 98.7, 98.5, 89.4, 94.6, 66.2]
      OpenMax: [74.5, 81.0, 75.0, 83.5, 90.5, 90.3, 87.2]
      SoftMax: [74.4, 81.0, 74.4, 83.3, 90.6, 90.3, 87.2]
      MLP: [99.7, 99.3, 90.1, 84.2, 97.1, 99.9, 99.0]
      MIMO: [99.6, 99.6, 92.8, 82.1, 95.2, 99.9, 98.6]
      BASE: [50.0, 50.0, 50.0, 50.0, 50.0, 77.3, 30.4]
    ch4-mnist-27:
      DAE: [99.0, 98.7, 98.8, 97.1, null, 97.8, 96.8]
      ATA: [99.4, 99.3, 98.9, 97.8, null, 99.2, 98.4]
      OCA: [73.8, 95.4, 99.6, 88.7, null, 58.6, 34.9]
      C2AE: [79.7, 95.6, 98.5, 97.2, null, 65.8, 53.2]
      OpenMax: [84.3, 76.2, 74.3, 74.4, null, 69.4, 44.4]
      SoftMax: [84.3, 76.2, 74.3, 74.4, null, 69.4, 44.4]
      MLP: [99.9, 99.1, 84.7, 94.8, null, 99.8, 98.9]
      MIMO: [99.7, 98.5, 93.0, 96.3, null, 99.3, 96.8]
      BASE: [50.0, 50.0, 50.0, 50.0, null, 28.6, 18.2]
    ch4-fmnist-37:
      DAE: [97.5, 95.2, 98.1, 98.4, null, 93.2, 91.2]
      ATA: [97.0, 93.9, 96.1, 96.6, null, 95.9, 93.5]
      OCA: [91.3, 92.6, 99.8, 99.8, null, 82.4, 73.0]
      C2AE: [90.7, 87.6, 94.0, 97.1, null, 80.8, 64.3]
      OpenMax: [53.8, 72.7, 84.5, 82.1, null, 31.9, 44.4]
      SoftMax: [56.2, 66.1, 71.3, 71.5, null, 34.5, 44.5]
      MLP: [99.4, 89.3, 94.9, 93.8, null, 98.6, 93.8]
      MIMO: [98.7, 91.9, 90.6, 93.6, null, 97.1, 91.2]
      BASE: [50.0, 50.0, 50.0, 50.0, null, 28.6, 18.2]
    ch4-fmnist-01237:
      DAE: [97.1, 89.2, 98.0, 97.8, null, 98.6, 95.9]
      ATA: [97.2, 88.0, 94.7, 94.5, null, 98.9, 96.3]
      OCA: [81.2, 83.4, 99.5, 99.4, null, 91.7, 76.5]
      C2AE: [82.6, 84.8, 97.6, 98.6, null, 92.7, 83.8]
      OpenMax: [66.6, 77.0, 83.7, 80.4, null, 82.8, 83.3]
      SoftMax: [63.0, 77.4, 86.4, 81.7, null, 75.6, 83.3]
      MLP: [98.7, 74.8, 66.6, 65.3, null, 99.2, 96.5]
      MIMO: [98.2, 84.3, 80.9, 81.3, null, 99.2, 95.8]
      BASE: [50.0, 50.0, 50.0, 50.0, null, 71.4, 29.4]

"4.5":
  title: Calibration (lower is better)
  columns: [test/classwise_ece, test/brier, delta_ce]
  methods: {MLP: {algorithm: ovr_mlp}}
  figures:
    ch4-atis:
      DAE: [3.1, 3.2, 24.8]
      MLP: [2.8, 2.9, 28.6]
      MIMO: [1.9, 2.9, 25.0]
    ch4-reuters:
      DAE: [1.2, 1.3, 23.7]
      MLP: [1.3, 1.3, 28.5]
      MIMO: [1.7, 1.7, 26.7]
    ch4-newsgroups:
      DAE: [4.6, 4.5, 11.3]
      MLP: [4.8, 4.5, 15.3]
      MIMO: [2.4, 3.4, 14.7]

"4.6":
  title: The terms of the DAE's loss
  columns: [test/auroc, outliers/auroc, shift1/auroc, shift2/auroc, test/inlier_f1]
  figures:
    ch4-ablation:
      full: [98.9, 98.9, 99.0, 99.0, 97.5]
      no_classifier: [null, null, null, null, 0.0]
      inliers_only: [null, null, null, null, 0.0]
      classifier: [99.2, 98.2, 71.0, 91.7, 97.1]
      classifier_and_boundary: [99.7, 98.3, 89.1, 96.9, 97.9]

"5.2":
  title: The Informer on images (F1 is macro)
  columns: [test/f1, outliers/auroc, shift1/auroc, shift2/auroc]
  methods: &chapter5
    Informer: {auroc: uncertainty_auroc}
    Informer by log p: {algorithm: informer}
    E-MLP: {algorithm: softmax, auroc: uncertainty_auroc}
    M-MLP: {algorithm: softmax}
    E-MIMO: {algorithm: mimo, auroc: uncertainty_auroc}
    M-MIMO: {algorithm: mimo}
    E-DE: {algorithm: deep_ensemble, auroc: uncertainty_auroc}
    M-DE: {algorithm: deep_ensemble}
  weak: 10
  figures:
    ch5-fmnist:
      Informer: [96.9, 78.4, 95.8, 95.7]
      Informer by log p: [null, null, null, null]
      DUQ: [96.8, 72.4, 91.3, 90.9]
      E-MLP: [96.7, 52.1, 77.9, 76.7]
      M-MLP: [96.7, 52.6, 77.6, 76.4]
      E-MIMO: [95.6, 73.5, 95.7, 93.7]
      M-MIMO: [95.6, 73.2, 95.2, 93.4]
      E-DE: [96.9, 55.8, 91.2, 88.0]
      M-DE: [96.9, 55.9, 91.0, 87.8]
    ch5-mnist:
      Informer: [99.0, 87.9, 99.5, 93.9]
      Informer by log p: [null, null, null, null]
      DUQ: [99.0, 91.4, 92.6, 91.2]
      E-MLP: [98.8, 85.1, 83.6, 82.2]
      M-MLP: [98.8, 85.1, 83.7, 82.2]
      E-MIMO: [96.7, 85.5, 92.1, 86.1]
      M-MIMO: [96.7, 85.6, 92.2, 86.1]
      E-DE: [99.1, 89.7, 86.9, 88.7]
      M-DE: [99.1, 89.7, 86.9, 88.6]

"5.3":
  title: The Informer on texts (F1 is macro)
  columns: [test/f1, outliers/auroc, shift1/auroc, shift2/auroc]
  methods: *chapter5
  weak: 10
  figures:
    ch5-reuters:
      Informer: [90.0, 83.7, 93.7, 91.0]
      Informer by log p: [null, null, null, null]
      DUQ: [89.2, 80.8, 88.2, 95.1]
      E-MLP: [89.5, 63.0, 62.6, 83.2]
      M-MLP: [89.5, 62.4, 62.2, 82.4]
      E-MIMO: [89.0, 87.7, 92.5, 97.3]
      M-MIMO: [89.0, 87.0, 91.8, 96.2]
      E-DE: [90.1, 80.1, 86.6, 96.2]
      M-DE: [90.1, 79.3, 86.0, 95.1]
    ch5-newsgroups:
      Informer: [91.9, 78.8, 88.1, 87.0]
      Informer by log p: [null, null, null, null]
      DUQ: [86.7, 73.6, 70.6, 68.8]
      E-MLP: [91.6, 82.1, 53.7, 68.2]
      M-MLP: [91.6, 81.9, 54.4, 68.9]
      E-MIMO: [89.3, 80.1, 76.4, 77.9]
      M-MIMO: [89.3, 80.2, 78.0, 79.2]
      E-DE: [91.7, 82.6, 74.7, 75.4]
      M-DE: [91.7, 82.2, 75.6, 76.1]

"6.2":
  title: Toxicity
  columns: [toxic_only/aupr, toxic_only/f1, threat/aupr, threat/f1, insult/aupr, insult/f1,
    identity_hate/aupr, identity_hate/f1]
  methods: {MLP: {algorithm: ovr_mlp}}
  sources:
    toxicity-250: &weighted {score: "{split}/{metric}_{split}"}
    toxicity-1000: *weighted
    toxicity-5000: *weighted
  figures:
    toxicity-250:
      BASE: [14.6, 11.3, 6.1, 5.5, 51.7, 25.4, 16.6, 13.5]
      MLP: [49.1, 46.9, 50.9, 29.5, 91.9, 85.0, 76.4, 55.4]
      MIMO: [49.8, 50.7, 47.3, 36.3, 91.9, 85.8, 75.6, 62.3]
      ATA: [47.7, 50.4, 65.0, 38.8, 92.5, 85.6, 78.4, 63.1]
      OCA: [14.4, 8.5, 5.7, 7.2, 53.3, 14.4, 16.1, 10.4]
    toxicity-1000:
      BASE: [14.6, 11.3, 6.1, 5.5, 51.7, 25.4, 16.6, 13.5]
      MLP: [48.5, 48.5, 49.3, 48.5, 91.8, 85.6, 74.6, 56.1]
      MIMO: [51.0, 51.2, 65.7, 36.6, 92.7, 86.7, 74.5, 62.2]
      ATA: [44.6, 48.0, 65.2, 38.8, 91.4, 83.9, 76.4, 62.0]
      OCA: [15.3, 9.3, 7.3, 9.8, 56.7, 17.6, 18.3, 12.6]
    toxicity-5000:
      BASE: [14.6, 11.3, 6.1, 5.5, 51.7, 25.4, 16.6, 13.5]
      MLP: [51.0, 48.6, 62.9, 31.3, 93.5, 86.0, 81.5, 57.3]
      MIMO: [53.2, 49.7, 67.9, 32.9, 94.0, 86.5, 82.5, 59.1]
      ATA: [51.8, 52.6, 67.9, 40.4, 93.4, 87.0, 81.7, 64.7]
      OCA: [14.4, 10.3, 5.7, 7.2, 53.3, 17.6, 15.9, 11.1]

"shift":
  title: The dataset-shift paper's Table 3, on chapter 4's runs
  columns: [test/auroc, shift1/auroc, shift2/auroc, shift3/auroc, test/aupr, test/inlier_f1]
  methods: {MLP: {algorithm: ovr_mlp}}
  figures:
    ch4-atis:
      ATA: [null, null, null, null, 98.9, 92.0]
      OCA: [null, null, null, null, 91.3, 64.3]
      MLP: [99.3, 73.1, null, null, 99.8, 98.0]
      MIMO: [98.9, 81.4, null, null, 99.8, 97.8]
    ch4-reuters:
      ATA: [99.4, 97.6, 98.5, 94.3, 99.8, 97.8]
      OCA: [82.3, 98.6, 98.5, 87.2, 94.3, 76.1]
      MLP: [99.7, 90.1, 84.2, 97.1, 99.9, 99.0]
      MIMO: [99.6, 93.1, 83.8, 95.0, 99.9, 98.7]
    ch4-newsgroups:
      ATA: [94.8, 97.2, 90.2, 96.2, 86.7, 74.7]
      OCA: [67.7, 99.3, 99.4, 98.8, 29.2, 30.0]
      MLP: [97.5, 91.3, 81.4, 95.8, 90.9, 79.2]
      MIMO: [97.3, 84.6, 60.0, 88.8, 89.6, 82.3]
