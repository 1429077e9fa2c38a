extends: [../ch4-fmnist-37.yaml, common/images.yaml]
