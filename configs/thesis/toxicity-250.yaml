extends: common/toxicity.yaml
components: {toxic_rows: 250, non_toxic_rows: 1250}
