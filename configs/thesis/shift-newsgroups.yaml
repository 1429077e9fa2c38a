extends: [ch4-newsgroups.yaml, common/dataset-shift.yaml]
