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

  hidden: [50, 25, 12]
  classifier_hidden: [50, 25, 12]
  mimo_hidden: [50, 25, 12]
  ata_lower: {sweep: [1, 10]}
  informer_class_weight: {sweep: [0.1, 1]}
epochs: 200
batch_size: 128
preprocess: [{use: standardize}]
optimizer: {use: adam, lr: {sweep: [1e-2, 3e-3]}}
