extends: [ch3-kdd-imbalanced.yaml, common/chapter3-sae.yaml]
