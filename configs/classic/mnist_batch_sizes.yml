# The same experiment over three batch sizes, with the original's older data loader and with early stopping.
#   mlgym run --config configs/classic/mnist_batch_sizes.yml --set epochs=10
extends: mnist_conv_net.yml

loaders:
  component_type_key: DATA_LOADER
  variant_key: DEFAULT
  requirements:
    - {name: iterators, component_name: three_splits, subscription: [train, val, test]}
    - {name: data_collator, component_name: image_collator}
  config:
    batch_size: {sweep: absolute, values: [32, 64, 128]}

optimizer:
  component_type_key: OPTIMIZER
  variant_key: DEFAULT
  config: {optimizer_key: ADAM, params: {lr: 0.001}}

stopping_rules: {component_type_key: EARLY_STOPPING_STRATEGY_REGISTRY, variant_key: DEFAULT}

early_stopping_strategy:
  component_type_key: EARLY_STOPPING_STRATEGY
  variant_key: DEFAULT
  requirements:
    - {name: early_stopping_strategy_registry, component_name: stopping_rules}
  config:
    early_stopping_key: LAST_K_EPOCHS_IMPROVEMENT_STRATEGY
    early_stopping_config:
      split_name: val
      monitoring_key: macro_f1
      is_increase_task: true
      epochs_window: 3
      min_relative_improvement: 0.001
