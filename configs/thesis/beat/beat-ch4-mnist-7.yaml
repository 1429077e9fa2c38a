extends: [../ch4-mnist-7.yaml, common/images.yaml]
