# The default studies: data that comes with the install, and models that suit a laptop.
# An overlay (--configfile configs/location.yaml) is merged over this file.
# Every key is described in docs/config-reference.md.
format_version: 1

run: [mnist_cnn, mnist_mlp, digits_mlp, digits_labels]
seeds: [0, 1]

recipes:
  # RAPID's recipe for tables: a 512-256-128 MLP, 50 epochs of SGD on a cosine schedule.
  rapid_tabular:
    network: {kind: mlp, hidden: [512, 256, 128], dropout: 0.1}
    epochs: 50
    learning_rate: 0.1
    min_accuracy: 0.8 # on its own training set; a weaker model stops the run
    shard_size: 16 # models a job
  # LoMime's: one hidden layer, 200 epochs of AdamW.
  lomime:
    network: {kind: mlp, hidden: [128], activation: tanh, dropout: 0, initial: pytorch}
    optimizer: adamw
    learning_rate: 0.001
    weight_decay: 1.0e-7
    schedule: constant
    epochs: 200
    batch_size: 100
    min_accuracy: 0.8
  digit_mlp:
    extends: rapid_tabular
    network: {hidden: [256, 128]}
    learning_rate: 0.05
  digit_cnn:
    extends: digit_mlp
    network: {kind: cnn, channels: [16, 32], hidden: 64}
    augmentation: {pad: 2, flip: false}
    epochs: 25

studies:
  mnist_cnn:
    dataset: mnist5k # 5,000 MNIST digits
    recipe: digit_cnn
    attacks: [loss, watson, lira_offline, rapid, rmia, rotation_offline]
    references: 4
  mnist_mlp:
    dataset: mnist5k
    recipe: digit_mlp
    attacks: [loss, watson, lira_offline, rapid, rmia, lira_online, rotation_offline, rotation_online]
    online_references: 4
  digits_mlp:
    dataset: digits # 1,797 digits of 8×8 pixels, from scikit-learn
    recipe: {extends: digit_mlp, network: {hidden: [256]}}
    attacks: [loss, watson, lira_offline, rapid, rmia, lira_online, kkt]
    online_references: 4
  # The same target, attacked through its predicted labels alone.
  digits_labels:
    extends: digits_mlp
    attacks: [gap, boundary, lomime, lomime_joint]
    settings:
      lomime: {budgets: [1000, 5000]}
      lomime_joint: {budgets: [5000]}
