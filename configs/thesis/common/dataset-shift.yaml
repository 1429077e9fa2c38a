# The dataset-shift paper: chapter 4's text set-ups, without the DAE.
components:
  multi_class: false
model: {link: algorithm, sweep: [{ref: ata}, {ref: oca}, {ref: ovr_mlp}, {ref: mimo}]}
loss: {link: algorithm, sweep: [{ref: ata_loss}, oca, cross_entropy, ensemble]}
sampler: {link: algorithm, sweep: [shuffled, inliers, shuffled, shuffled]}
