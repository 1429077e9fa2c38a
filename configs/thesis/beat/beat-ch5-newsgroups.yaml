extends: [../ch5-newsgroups.yaml, common/procedure.yaml]
metrics: [f1, auroc]
