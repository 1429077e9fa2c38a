extends: [common/texts.yaml, common/chapter4.yaml, common/chapter4-texts.yaml]
data:
  use: open_set
  source: {ref: atis_pool}
  inliers: [flight]
  rest: {ref: atis_rest}
  outliers: {ref: atis_outliers}
  shift: {shift1: {ref: trec_shift}, shift2: {ref: reuters_shift}, shift3: {ref: newsgroups}}
