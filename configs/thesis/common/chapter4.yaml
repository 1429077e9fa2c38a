# Table 4.3: one class of interest.
components:
  dae: {use: dae, hidden: {ref: hidden}, boundary: 0.5, standardize: false, fit_boundary: false}
  ata: {use: ata, hidden: {ref: hidden}, standardize: false}
  oca: {use: oca, hidden: {ref: hidden}, standardize: false}
  ovr_mlp: {use: ovr_mlp, hidden: {ref: classifier_hidden}}
  mimo: {use: mimo, hidden: {ref: mimo_hidden}, members: 5}
  dae_loss: {use: dae, inlier_weight: 1, rest_weight: 0.1, class_weight: 0.1, boundary_weight: 0.01, margin: {sweep: [0.3, 1]}}
  ata_loss: {use: ata, rest_weight: {sweep: [0.1, 1]}, lower: {ref: ata_lower}, band: 1.1}
model: {link: algorithm, sweep: [{ref: dae}, {ref: ata}, {ref: oca}, {ref: ovr_mlp}, {ref: mimo}]}
loss: {link: algorithm, sweep: [{ref: dae_loss}, {ref: ata_loss}, oca, cross_entropy, ensemble]}
sampler: {link: algorithm, sweep: [shuffled, shuffled, inliers, shuffled, shuffled]}
metrics: [auroc, aupr, inlier_f1]
select: val/aupr
