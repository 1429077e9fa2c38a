extends: [common/texts.yaml, common/chapter4.yaml]
data:
  use: open_set
  source: {ref: atis}
  inliers: [flight]
  rest: {ref: atis_rest}
  outliers: {ref: atis_outliers}
  shift: {shift1: {ref: trec_shift}, shift2: {ref: reuters_shift}, shift3: {ref: newsgroups}}
metrics: [auroc, aupr, inlier_f1, classwise_ece, brier]
