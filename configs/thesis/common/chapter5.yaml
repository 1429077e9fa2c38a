# Tables 5.2 and 5.3. `auroc` ranks by the largest log-probability, and `uncertainty_auroc` by entropy or uncertainty.
components:
  informer_loss: {use: informer, inlier_weight: 1, rest_weight: 0.1, class_weight: 0.1, boundary_weight: 0.01, margin: 0.3}
  duq_loss: {use: duq, gradient_penalty: 0.1}
  mimo_hidden: {ref: hidden}
model:
  link: algorithm
  sweep:
    - {use: informer, hidden: {ref: hidden}, boundary: 1, rank_by: log_probability, standardize: false, fit_boundary: false}
    - {use: duq, hidden: {ref: hidden}, length_scale: {sweep: [0.1, 0.3]}}
    - {use: softmax, hidden: {ref: hidden}}
    - {use: mimo, hidden: {ref: mimo_hidden}, members: 5}
    - {use: deep_ensemble, hidden: {ref: hidden}, members: 5}
loss: {link: algorithm, sweep: [{ref: informer_loss}, {ref: duq_loss}, cross_entropy, ensemble, ensemble]}
sampler: shuffled
metrics: [f1, auroc, uncertainty_auroc]
select: val/f1
