extends: [../ch5-fmnist.yaml, common/images.yaml]
metrics: [f1, auroc]
