# LoMime's Table 3: twelve defended targets on Location, each extracted with 100,000 queries.
include: [lomime.yaml]
run: [lomime_location, lomime_dp, lomime_dropout, lomime_l2]
seeds: [0]

studies:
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

tables:
  lomime_table1: {studies: &undefended [lomime_location]}
  lomime_table2: {studies: *undefended}
  lomime_table3: {studies: [lomime_location, lomime_dp, lomime_dropout, lomime_l2]}
figures:
  figure4: {studies: *undefended}
  lomime_figure1: {studies: *undefended}
  lomime_queries: {studies: *undefended}
