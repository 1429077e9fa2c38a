extends: [ch3-reuters.yaml, common/chapter3-sae.yaml]
