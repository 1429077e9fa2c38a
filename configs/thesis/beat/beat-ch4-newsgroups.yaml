extends: [../ch4-newsgroups.yaml, common/procedure.yaml]
metrics: [auroc, aupr, inlier_f1]
