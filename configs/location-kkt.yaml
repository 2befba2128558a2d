# kkt on Location, with RAPID's split and recipe and a single hidden layer.
run: [location_kkt]
seeds: [0, 1, 2, 3, 4]

studies:
  location_kkt:
    dataset: location
    recipe: {extends: rapid_tabular, network: {hidden: [256]}}
    attacks: [loss, rapid, kkt]
