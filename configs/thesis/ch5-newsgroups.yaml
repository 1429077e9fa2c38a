extends: [common/texts.yaml, common/chapter5.yaml, common/chapter5-texts.yaml]
data:
  use: open_set
  source: {ref: newsgroups_pool}
  inliers: [sci.med, rec.autos, sci.space, misc.forsale, rec.sport.hockey]
  outliers: [alt.atheism, comp.graphics, comp.os.ms-windows.misc, comp.sys.ibm.pc.hardware, comp.sys.mac.hardware,
    comp.windows.x, rec.motorcycles, rec.sport.baseball, sci.crypt, sci.electronics, soc.religion.christian,
    talk.politics.guns, talk.politics.mideast, talk.politics.misc, talk.religion.misc]
  shift: {shift1: {ref: reuters}, shift2: {ref: atis}}
  multi_class: true
