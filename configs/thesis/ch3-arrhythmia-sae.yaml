extends: [ch3-arrhythmia.yaml, common/chapter3-sae.yaml]
