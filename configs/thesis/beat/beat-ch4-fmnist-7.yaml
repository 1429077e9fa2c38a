extends: [../ch4-fmnist-7.yaml, common/images.yaml]
