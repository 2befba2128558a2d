# LoMime on Location, with its Table 1's split, network and recipe, at three query budgets.
run: [lomime_location, lomime_location_random]
seeds: [0, 1, 2]

studies:
  lomime_location:
    dataset: location
    recipe: lomime
    split: {size: 1600, attacker_size: 450}
    attacks: [gap, boundary, lomime, lomime_joint]
    settings:
      lomime:
        budgets: [1000, 10000, 100000]
        extraction: {auxiliary: 150, perturbation: 0.1}
      lomime_joint:
        budgets: [1000, 10000]
        extraction: {auxiliary: 150}
    paper: true
  # The baseline: the same made-up queries, with no choice among them.
  lomime_location_random:
    extends: lomime_location
    attacks: [lomime]
    settings: {lomime: {extraction: {selection: random}}}
    paper: false
