# Figure 2.3 of the thesis: a DAE learns flight queries, and is scored against news and newsgroup posts.
components:
  words: {use: glove}
  inliers:
    use: split
    source: {use: relabel, source: {use: atis, embedding: {ref: words}}, to: inlier}
    parts: {train: 0.6, val: 0.2, test: 0.2}
  finance:
    use: relabel
    source: {use: filter, source: {use: reuters, embedding: {ref: words}}, labels: [gold, sugar]}
    to: outlier
  science:
    use: relabel
    source: {use: filter, source: {use: newsgroups, embedding: {ref: words}}, labels: [sci.med]}
    to: outlier
data:
  use: splits
  positive: inlier
  parts:
    train: {ref: inliers.train}
    val: {ref: inliers.val}
    reuters: {use: join, sources: [{ref: inliers.test}, {ref: finance}]}
    newsgroups: {use: join, sources: [{ref: inliers.test}, {ref: science}]}
validation: {use: given}
epochs: 30
preprocess: [{use: standardize}]
model: {use: dae, hidden: [40, 20]}
optimizer: {use: adam, lr: 1e-2}
metrics: [auroc, aupr]
