extends: [common/texts.yaml, common/chapter4-several.yaml, common/chapter4-texts.yaml]
components:
  softmax_optimizer: {use: adam, lr: 1e-2, weight_decay: {sweep: [1e-4, 1e-3]}}
data:
  use: open_set
  source: {ref: reuters_pool}
  inliers: [acq, earn]
  rest: {ref: reuters_rest}
  outliers: [alum, bop, cocoa, coconut, coffee, copper, fuel, gas, gold, grain, groundnut, income, iron-steel, lei,
    meal-feed, nickel, potato, rice, sugar, tea, veg-oil, zinc]
  shift: {shift1: {ref: trec_shift}, shift2: {ref: atis_shift}, shift3: {ref: newsgroups}}
  multi_class: {ref: multi_class}
sampler:
  link: algorithm
  sweep: [{ref: dae_sampler}, {ref: ata_sampler}, inliers, shuffled, balanced, inliers, inliers, inliers]
optimizer:
  link: algorithm
  sweep: [{ref: dae_optimizer}, {ref: ata_optimizer}, {ref: oca_optimizer}, {ref: mlp_optimizer}, {ref: mimo_optimizer},
    {ref: oca_optimizer}, {ref: softmax_optimizer}, {ref: softmax_optimizer}]
