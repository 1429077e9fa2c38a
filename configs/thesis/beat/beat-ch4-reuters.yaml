extends: [../ch4-reuters.yaml, common/procedure.yaml]
metrics: [auroc, aupr, inlier_f1]
