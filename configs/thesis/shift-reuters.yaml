extends: [ch4-reuters.yaml, common/dataset-shift.yaml]
