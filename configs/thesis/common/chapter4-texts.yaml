# Chapter 4's grids for texts. Weight decay holds the autoencoders on their first plateau, unless the loss is large.
components:
  dae_loss:
    use: dae
    inlier_weight: 1
    rest_weight: {link: dae_sampling, sweep: [0.1, 1]}
    class_weight: {link: dae_decay, sweep: [0.1, 10]}
    boundary_weight: 0.01
    margin: 1
  ata_loss: {use: ata, rest_weight: {sweep: [0.1, 1]}, lower: 10, band: 1.1}
  dae_optimizer: {use: adam, lr: 1e-2, weight_decay: {link: dae_decay, sweep: [0, 1e-3]}}
  ata_optimizer: {use: adam, lr: 1e-2}
  oca_optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}}
  mlp_optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}, weight_decay: {sweep: [1e-4, 1e-3]}}
  mimo_optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}, weight_decay: 1e-4}
  dae_sampler: {link: dae_sampling, sweep: [shuffled, balanced]}
  ata_sampler: {sweep: [shuffled, balanced]}
optimizer:
  link: algorithm
  sweep: [{ref: dae_optimizer}, {ref: ata_optimizer}, {ref: oca_optimizer}, {ref: mlp_optimizer}, {ref: mimo_optimizer}]
sampler: {link: algorithm, sweep: [{ref: dae_sampler}, {ref: ata_sampler}, inliers, shuffled, balanced]}
metrics: [auroc, aupr, inlier_f1, classwise_ece, brier]
