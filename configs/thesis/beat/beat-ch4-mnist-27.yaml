extends: [../ch4-mnist-27.yaml, common/images.yaml]
