extends: [../toxicity-1000.yaml, common/closed.yaml]
