# Chapter 5's grids for texts.
components:
  informer_loss:
    use: informer
    inlier_weight: 1
    rest_weight: {sweep: [0.1, 0.3]}
    class_weight: {sweep: [1, 10]}
    boundary_weight: 0.01
    margin: 0.3
  duq_loss: {use: duq, gradient_penalty: {sweep: [0.1, 0.5]}}
  mimo_hidden: [50, 50]  # a last layer of 12 is too narrow for five members of five classes
  decay: {sweep: [1e-4, 1e-3]}
optimizer: {use: adam, lr: 1e-2, weight_decay: {link: algorithm, sweep: [0, 1e-4, {ref: decay}, {ref: decay}, {ref: decay}]}}
# With shuffled rows, the baselines' F1 can stall on rare classes for long enough to stop them.
sampler: {link: algorithm, sweep: [shuffled, balanced, balanced, balanced, balanced]}
# The thesis selects among Informers whose boundaries have converged.
select_from: {link: algorithm, sweep: [30, 1, 1, 1, 1]}
