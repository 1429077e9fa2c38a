extends: [ch3-atis.yaml, common/chapter3-sae.yaml]
