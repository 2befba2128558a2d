format_version: 1
run: [kept]
seeds: [0]
recipes:
  small:
    network: {kind: mlp, hidden: [4], dropout: 0}
    epochs: 10
    batch_size: 4
    min_accuracy: 0
studies:
  kept:
    dataset: digits
    recipe: small
    split: {size: 12}
    attacks: [loss, lomime]
    settings:
      lomime: {budgets: [8], extraction: {auxiliary: 8}}
