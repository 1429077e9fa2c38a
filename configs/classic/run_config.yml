run_configuration:
  type: train
  config:
    num_epochs: 1
    gs_config_path: mnist_conv_net.yml

environment:
  type: multiprocessing
  config:
    process_count: 2
    computation_device_ids: [0]
