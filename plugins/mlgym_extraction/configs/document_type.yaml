# Trains the Informer that tells the document type. The paths are relative to this file.
data:
  use: open_set
  source: {use: labelled_pdfs, folder: pdfs, labels: labels.csv, field: document_type}
  inliers: [prospectus, financial_report, non_financial_report, adhoc]
  rest: [other]
  multi_class: true
model: {use: informer, hidden: [6], boundary: 0.15, standardize: false, fit_boundary: false}
loss: {use: informer, class_weight: 1, boundary_weight: 0}
sampler: shuffled
optimizer: {use: adam, lr: 0.005}
epochs: 300
batch_size: 128
validation: {use: holdout, val: 0.15, test: 0}
select: val/loss
