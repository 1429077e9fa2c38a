# Table 4.4: several classes of interest, which three further baselines learn to tell apart.
extends: chapter4.yaml
components:
  c2ae: {use: c2ae, hidden: {ref: hidden}}
  openmax: {use: openmax, hidden: {ref: classifier_hidden}}
  softmax: {use: softmax, hidden: {ref: classifier_hidden}, rank_by: uncertainty}
  multi_class: {link: algorithm, sweep: [false, false, false, false, false, true, true, true]}
model:
  link: algorithm
  sweep: [{ref: dae}, {ref: ata}, {ref: oca}, {ref: ovr_mlp}, {ref: mimo}, {ref: c2ae}, {ref: openmax}, {ref: softmax}]
loss:
  link: algorithm
  sweep: [{ref: dae_loss}, {ref: ata_loss}, oca, cross_entropy, ensemble, c2ae, cross_entropy, cross_entropy]
sampler: {link: algorithm, sweep: [shuffled, shuffled, inliers, shuffled, shuffled, inliers, inliers, inliers]}
