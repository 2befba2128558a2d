# Release 0.2.0 ran this file and made the store beside it. Its scores and metrics were left out.
run: [roles, adam, cnn, private, noisy, own]
seeds: [0]
datasets:
  table: {kind: table, path: table.csv, label: outcome, drop: [grade]}
recipes:
  small:
    network: {kind: mlp, hidden: [3], activation: tanh, dropout: 0}
    epochs: 4
    batch_size: 8
    precision: float32
    min_accuracy: 0
studies:
  roles:
    dataset: digits
    recipe: small
    split: {size: 24, share_known: 0.5}
    references: 1
    online_references: 4
    attacks: [watson, lira_online, attack_d, trajectory, lomime]
    settings:
      lomime: {budgets: [12, 24], extraction: {auxiliary: 8, training: {epochs: 2, precision: float32}}}
  adam:
    dataset: table
    recipe: {extends: small, network: {dropout: 0.25}, optimizer: adamw, learning_rate: 0.01, l2: 0.001, schedule: steps}
    attacks: [loss]
  cnn:
    dataset: digits
    recipe: {extends: small, network: {kind: cnn, channels: [2], hidden: 4}, augmentation: {pad: 1}, keep: best}
    split: {size: 24}
    attacks: [loss]
  # Without noise, DP-SGD's batches and clipping can be reproduced.
  private: {dataset: table, recipe: {extends: small, privacy: {noise_multiplier: 0, clip: 0.5}}, attacks: [loss]}
  noisy: {dataset: table, recipe: {extends: small, privacy: {noise_multiplier: 1}}, attacks: [loss]}
  own:
    dataset: table
    recipe: {extends: small, network: {kind: custom, factory: "own_network:build"}}
    references: 1
    attacks: [attack_d, lomime]
    settings:
      lomime: {budgets: [16], extraction: {auxiliary: 8, synthesis: blend, selection: margin, training: {epochs: 2, precision: float32}}}
