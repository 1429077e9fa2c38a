extends: [../ch5-reuters.yaml, common/procedure.yaml]
metrics: [f1, auroc]
