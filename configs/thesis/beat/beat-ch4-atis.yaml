extends: [../ch4-atis.yaml, common/procedure.yaml]
metrics: [auroc, aupr, inlier_f1]
