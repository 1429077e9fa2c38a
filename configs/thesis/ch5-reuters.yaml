extends: [common/texts.yaml, common/chapter5.yaml, common/chapter5-texts.yaml]
data:
  use: open_set
  source: {ref: reuters_pool}
  inliers: [acq, earn, crude, interest, money-fx]
  outliers: [alum, bop, carcass, cocoa, coconut, coffee, copper, cotton, cpi, cpu, dlr, dmk, fuel, gas, gnp, gold, grain,
    groundnut, heat, hog, housing, income, instal-debt, ipi, iron-steel, jet, jobs, l-cattle, lead, lei, livestock,
    lumber, meal-feed, money-supply, naphtha, nat-gas, nickel, nzdlr, oilseed, orange, pet-chem, platinum, potato,
    propane, rand, reserves, retail, rice, rubber, ship, silver, strategic-metal, sugar, tea, tin, trade, veg-oil, wpi,
    yen, zinc]
  shift: {shift1: {ref: newsgroups}, shift2: {ref: atis}}
  multi_class: true
