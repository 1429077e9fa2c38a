extends: common/toxicity.yaml
components: {toxic_rows: 5000, non_toxic_rows: 60000}
