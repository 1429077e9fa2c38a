# Table 3.2. The minority is the positive class, and the autoencoders reconstruct the majority.
components:
  embedding: {use: glove}
  mlp_batch_size: 20
  sampling: {sweep: [balanced, shuffled]}
  ovr_mlp: {use: ovr_mlp, hidden: [50]}
  oca: {use: oca, hidden: [50], reconstructs: inliers, standardize: false}
  ata: {use: ata, hidden: [50], reconstructs: inliers, standardize: false}
  # Algorithm 1 of the thesis takes the gradient of a batch's sum.
  mlp_loss: {use: classic_summed, loss: {use: cross_entropy}}
  oca_loss: {use: classic_summed, loss: {use: oca}}
  ata_loss:
    use: classic_summed
    loss: {use: ata, rest_weight: {sweep: [0, 0.1, 1, 10]}, lower: {sweep: [0.5, 1, 10]}, band: 1.1}
preprocess: [{use: standardize_numbers}]
model: {link: algorithm, sweep: [{ref: ovr_mlp}, {ref: oca}, {ref: ata}]}
loss: {link: algorithm, sweep: [{ref: mlp_loss}, {ref: oca_loss}, {ref: ata_loss}]}
sampler: {link: algorithm, sweep: [{ref: sampling}, inliers, {ref: sampling}]}
batch_size: {link: algorithm, sweep: [{ref: mlp_batch_size}, 20, 20]}
# At the authors' rate of 0.01, a model needs far more epochs than these configs have. 1 stands in for that.
optimizer: {use: adadelta, lr: {sweep: [0.01, 1]}, weight_decay: 1e-4}
metrics: [auroc, aupr, {use: f1, average: macro}]
select: val/auroc
validation: {use: holdout, val: 0.3}
