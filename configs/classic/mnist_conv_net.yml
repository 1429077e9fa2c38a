# A convolutional network on MNIST, over three learning rates, in the original MLgym's vocabulary.
#   mlgym run --config configs/classic/run_config.yml
#   mlgym run --config configs/classic/mnist_conv_net.yml --set epochs=1
global_config:
  seed: &seed 2
  target: &target digit
  logits: &logits digit_logits
  guess: &guess digit_guess

model_info:
  model_description: Two convolutions and two dense layers for handwritten digits.
  model_version: 1

repository: {component_type_key: DATASET_REPOSITORY, variant_key: DEFAULT}
models: {component_type_key: MODEL_REGISTRY, variant_key: DEFAULT}
losses: {component_type_key: LOSS_FUNCTION_REGISTRY, variant_key: DEFAULT}
metrics: {component_type_key: METRIC_REGISTRY, variant_key: DEFAULT}
post_processors: {component_type_key: PREDICTION_POSTPROCESSING_REGISTRY, variant_key: DEFAULT}

mnist:
  component_type_key: DATASET_ITERATORS
  variant_key: DEFAULT
  requirements:
    - {name: repository, component_name: repository}
  config:
    dataset_identifier: mnist
    split_configs: [{split: train}, {split: test}]

three_splits:
  component_type_key: SPLITTED_DATASET_ITERATORS
  variant_key: RANDOM
  requirements:
    - {name: iterators, component_name: mnist, subscription: [train, test]}
  config:
    split_configs:
      train: {train: 0.7, val: 0.3}
    seed: 2

image_collator:
  component_type_key: DATA_COLLATOR
  variant_key: DEFAULT
  config:
    collator_type: {injectable: {id: id_conv_mnist_standard_collator}}
    collator_params: {target_publication_key: *target}

loaders:
  component_type_key: DATA_LOADER
  variant_key: FUTURE
  requirements:
    - {name: iterators, component_name: three_splits, subscription: [train, val, test]}
    - {name: data_collator, component_name: image_collator}
  config:
    batch_size: 50
    sampling_strategies:
      train: {strategy: WEIGHTED_RANDOM, seed: *seed}
      val: {strategy: IN_ORDER}

model:
  component_type_key: MODEL
  variant_key: DEFAULT
  requirements:
    - {name: model_registry, component_name: models, subscription: conv_net}
  config:
    model_definition:
      layer_config:
        - {type: conv, params: {in_channels: 1, out_channels: 32, kernel_size: 3, stride: 1}}
        - {type: conv, params: {in_channels: 32, out_channels: 64, kernel_size: 3, stride: 1}}
        - {type: fc, params: {in_features: 9216, out_features: 128}}
        - {type: fc, params: {in_features: 128, out_features: 10}}
    prediction_publication_keys: {prediction_publication_key: *logits}
    seed: *seed

optimizer:
  component_type_key: OPTIMIZER
  variant_key: DEFAULT
  config:
    optimizer_key: ADAM
    params:
      lr: {sweep: absolute, values: [0.01, 0.001, 0.0001]}

training:
  component_type_key: TRAIN_COMPONENT
  variant_key: DEFAULT
  requirements:
    - {name: loss_function_registry, component_name: losses}
    - {name: prediction_postprocessing_registry, component_name: post_processors}
  config:
    loss_fun_config: &cross_entropy
      key: CrossEntropyLoss
      tag: cross_entropy
      prediction_subscription_key: *logits
      target_subscription_key: *target

trainer:
  component_type_key: TRAINER
  variant_key: DEFAULT
  requirements:
    - {name: train_component, component_name: training}
    - {name: data_loaders, component_name: loaders, subscription: train}

scoring:
  component_type_key: EVAL_COMPONENT
  variant_key: DEFAULT
  requirements:
    - {name: data_loaders, component_name: loaders, subscription: [train, val, test]}
    - {name: loss_function_registry, component_name: losses}
    - {name: metric_registry, component_name: metrics}
    - {name: prediction_postprocessing_registry, component_name: post_processors}
  config:
    cpu_target_subscription_keys: [*target]
    cpu_prediction_subscription_keys: [*guess, *logits]
    post_processors_config:
      - {key: ARG_MAX, prediction_subscription_key: *logits, prediction_publication_key: *guess}
    metrics_config:
      - &macro
        key: F1_SCORE
        tag: macro_f1
        params: {average: macro}
        prediction_subscription_key: *guess
        target_subscription_key: *target
      - {<<: *macro, key: PRECISION, tag: macro_precision}
      - {<<: *macro, key: RECALL, tag: macro_recall}
    loss_funs_config: [*cross_entropy]

evaluator:
  component_type_key: EVALUATOR
  variant_key: DEFAULT
  requirements:
    - {name: eval_component, component_name: scoring}
