extends: [common/texts.yaml, common/chapter4-several.yaml]
data:
  use: open_set
  source: {ref: reuters}
  inliers: [acq, earn]
  rest: {ref: reuters_rest}
  outliers: [alum, bop, cocoa, coconut, coffee, copper, fuel, gas, gold, grain, groundnut, income, iron-steel, lei,
    meal-feed, nickel, potato, rice, sugar, tea, veg-oil, zinc]
  shift: {shift1: {ref: trec_shift}, shift2: {ref: atis_shift}, shift3: {ref: newsgroups}}
  multi_class: {ref: multi_class}
metrics: [auroc, aupr, inlier_f1, classwise_ece, brier]
