extends: [../ch3-kdd-imbalanced.yaml, common/kdd.yaml]
