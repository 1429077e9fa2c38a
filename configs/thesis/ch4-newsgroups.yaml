extends: [common/texts.yaml, common/chapter4.yaml, common/chapter4-texts.yaml]
data:
  use: open_set
  source: {ref: newsgroups_pool}
  inliers: [sci.space]
  rest: {ref: newsgroups_rest}
  outliers: [alt.atheism, comp.graphics, comp.sys.ibm.pc.hardware, comp.sys.mac.hardware, comp.windows.x, rec.autos,
    rec.motorcycles, rec.sport.hockey, sci.electronics, talk.politics.mideast, talk.religion.misc]
  shift: {shift1: {ref: trec_shift}, shift2: {ref: atis_shift}, shift3: {ref: reuters_shift}}
