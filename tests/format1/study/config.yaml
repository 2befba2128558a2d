# Release 0.2.0 ran this file and made the store beside it.
run: [table, images, cased]
seeds: [0]
datasets:
  table: {kind: table, path: table.csv, label: outcome, drop: [grade]}
  cased: {kind: table, path: table.csv, label: grade, drop: [outcome]}
  images: {kind: images, path: images.parquet}
recipes:
  small: {network: {kind: mlp, hidden: [4]}, epochs: 3, batch_size: 8, min_accuracy: 0}
studies:
  table:
    dataset: table
    recipe: small
    references: 1
    attacks: [watson, attack_d, lomime]
    settings:
      lomime: {budgets: [8], extraction: {auxiliary: 8}}
  images:
    dataset: images
    recipe: {extends: small, network: {kind: cnn, channels: [2], hidden: 4}, augmentation: {pad: 1}}
    attacks: [loss]
  # That release took the grades a and A for one class.
  cased: {dataset: cased, recipe: small, attacks: [loss]}
