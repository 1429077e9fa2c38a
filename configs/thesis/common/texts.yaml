# The text datasets, and their classes in Table 4.2. `--set components.embedding=…` changes the vectors of all.
components:
  embedding: {use: glove}
  atis: {use: atis, embedding: {ref: embedding}}
  reuters: {use: reuters, embedding: {ref: embedding}}
  newsgroups: {use: newsgroups, embedding: {ref: embedding}}
  atis_rest: [airfare, airline, ground_service]
  atis_outliers: [abbreviation, aircraft, airport, capacity, city, distance, flight_no, flight_time, ground_fare, meal,
    quantity, restriction]
  reuters_rest: [carcass, cotton, cpi, crude, gnp, heat, housing, interest, ipi, jobs, livestock, lumber, money-fx,
    money-supply, nat-gas, oilseed, orange, pet-chem, reserves, retail, rubber, ship, tin, wpi]
  newsgroups_rest: [comp.os.ms-windows.misc, misc.forsale, rec.sport.baseball, sci.crypt, sci.med,
    soc.religion.christian, talk.politics.guns, talk.politics.misc]
  atis_shift: {use: filter, source: {ref: atis}, labels: {ref: atis_outliers}}
  trec_shift: {use: filter, source: {use: trec, embedding: {ref: embedding}}, labels: [HUM, NUM, LOC, ABBR]}
  reuters_shift:
    use: filter
    source: {ref: reuters}
    labels: [alum, cocoa, coffee, copper, cotton, cpi, gold, grain, interest, ipi, jobs, money-fx, money-supply, nat-gas,
      reserves, rubber, ship, sugar, tin, trade, yen]

  # Nested cross-validation divides all rows, so the official splits are pooled.
  atis_pool: {use: join, sources: [{ref: atis.train}, {ref: atis.val}, {ref: atis.test}]}
  reuters_pool: {use: join, sources: [{ref: reuters.train}, {ref: reuters.test}]}
  newsgroups_pool: {use: join, sources: [{ref: newsgroups.train}, {ref: newsgroups.test}]}

  hidden: [50, 25, 12]
  classifier_hidden: [50, 25, 12]
  mimo_hidden: [50, 25, 12]
validation: {use: nested_cv, outer_folds: 5, inner_folds: 2, refit: false}
epochs: 150
early_stopping: {use: patience, epochs: 25}
batch_size: 128
preprocess: [{use: standardize}]
