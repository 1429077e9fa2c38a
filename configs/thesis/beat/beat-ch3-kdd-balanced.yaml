extends: [../ch3-kdd-balanced.yaml, common/kdd.yaml]
