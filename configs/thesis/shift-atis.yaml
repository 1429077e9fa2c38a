extends: [ch4-atis.yaml, common/dataset-shift.yaml]
