# Table 2's eight attacks on real CIFAR-10, with RAPID's split and a network that suits two cores.
# LiRA and Canary have 8 references for the paper's 128 and 64, and Canary takes far fewer steps.
run: [cifar10_small]
seeds: [0]

studies:
  cifar10_small:
    dataset: cifar10
    recipe:
      network: {kind: cnn, channels: [16, 32, 64], hidden: 256}
      augmentation: {pad: 4, flip: true}
      epochs: 40
      learning_rate: 0.05
      min_accuracy: 0.7
      shard_size: 2
    attacks:
      [loss, samia, watson, lira_offline, attack_d, trajectory, canary_offline, rapid, rapid_lira,
       rotation_offline]
    settings:
      lira_offline: {references: 8}
      rapid_lira: {references: 8}
      canary_offline: {references: 8, crafting: {queries: 2, steps: 5}}

tables:
  table3: {studies: [cifar10_small]}
  section8: {studies: [cifar10_small]}
figures:
  figure1: {studies: [cifar10_small]}
  figure3: {studies: [cifar10_small]}
