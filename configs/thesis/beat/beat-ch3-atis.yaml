extends: [../ch3-atis.yaml, common/closed.yaml]
validation: {use: cv, folds: 3}
