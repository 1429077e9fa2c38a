extends: [../ch3-arrhythmia.yaml, common/closed.yaml]
preprocess: [{use: standardize_numbers}]
batch_size: 32
validation: {use: nested_cv, outer_folds: 5, inner_folds: 3, refit: false}
