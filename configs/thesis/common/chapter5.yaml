# Tables 5.2 and 5.3. `auroc` ranks by the largest log-probability, and `uncertainty_auroc` by entropy or uncertainty.
model:
  link: algorithm
  sweep:
    - {use: informer, hidden: {ref: hidden}}
    - {use: duq, hidden: {ref: hidden}, length_scale: {sweep: [0.1, 0.3]}}
    - {use: softmax, hidden: {ref: hidden}}
    - {use: mimo, hidden: {ref: hidden}}
    - {use: deep_ensemble, hidden: {ref: hidden}}
loss:
  link: algorithm
  sweep: [{use: informer, class_weight: {ref: informer_class_weight}}, duq, cross_entropy, ensemble, ensemble]
metrics: [f1, auroc, uncertainty_auroc]
select: val/f1
