extends: [../ch4-fmnist-01237.yaml, common/images.yaml]
