extends: [ch3-kdd-balanced.yaml, common/chapter3-sae.yaml]
components: {sae_sampling: shuffled}
