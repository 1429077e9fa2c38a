# Turns a config of Table 3.2 into one of Table 3.4: four more models, and all are selected by AUPR.
components:
  sae_sampling: balanced
  sae_loss: {use: classic_summed, loss: {use: sae, class_weight: {sweep: [0.1, 0.5, 0.9]}}}
  asae_loss:
    use: classic_summed
    loss: {use: asae, class_weight: {sweep: [0.5, 0.9]}, rest_weight: 1, limit: {sweep: [1, 10]}}
model:
  link: algorithm
  sweep:
    - {ref: ovr_mlp}
    - {ref: oca}
    - {ref: ata}
    - {use: sae, hidden: [50], head: []}
    - {use: asae, hidden: [50], head: []}
    - {use: saer, hidden: [50], head: []}
    - {use: asaer, hidden: [50], head: []}
loss:
  link: algorithm
  sweep: [{ref: mlp_loss}, {ref: oca_loss}, {ref: ata_loss}, {ref: sae_loss}, {ref: asae_loss}, {ref: sae_loss},
    {ref: asae_loss}]
sampler:
  link: algorithm
  sweep: [{ref: sampling}, inliers, {ref: sampling}, {ref: sae_sampling}, {ref: sae_sampling}, {ref: sae_sampling},
    {ref: sae_sampling}]
batch_size: {link: algorithm, sweep: [{ref: mlp_batch_size}, 20, 20, 20, 20, 20, 20]}
select: val/aupr
