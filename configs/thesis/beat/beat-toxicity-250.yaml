extends: [../toxicity-250.yaml, common/closed.yaml]
