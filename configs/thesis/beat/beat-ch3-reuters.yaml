extends: [../ch3-reuters.yaml, common/closed.yaml]
validation: {use: cv, folds: 3}
