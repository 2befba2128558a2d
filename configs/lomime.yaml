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

  # Table 3's targets, which lomime-defenses.yaml and paper.yaml select.
  defended:
    extends: lomime_location
    attacker_recipe: lomime # surrogates are undefended
    attacks: [boundary, lomime]
    settings: {lomime: {budgets: [100000]}}
  lomime_dp:
    extends: defended
    recipe: {privacy: {clip: 1}, min_accuracy: 0.6}
    vary: {recipe.privacy.epsilon: [20, 50, 100, 200]}
  lomime_dropout:
    extends: defended
    vary: {recipe.network.dropout: [0.2, 0.4, 0.6, 0.8]}
  lomime_l2:
    extends: defended
    vary: {recipe.l2: [0.0001, 0.0005, 0.001, 0.005]}
