# Trains a logistic regression that tells the prospectus type. The paths are relative to this file.
data: {use: labelled_pdfs, folder: pdfs, labels: labels.csv, field: prospectus_type}
model: {use: mlp, hidden: []}
optimizer: {use: adam, lr: 0.05, weight_decay: 0.01}
epochs: 200
batch_size: 128
validation: {use: holdout, val: 0.15, test: 0}
select: val/loss
