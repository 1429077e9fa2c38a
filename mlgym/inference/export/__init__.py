"""Takes a job out of MLgym: as ONNX, as a `state_dict`, or as a config."""
