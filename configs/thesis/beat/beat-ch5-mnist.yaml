extends: [../ch5-mnist.yaml, common/images.yaml]
metrics: [f1, auroc]
