# Does training in bfloat16 change what a model leaks? The same seeds, in each precision.
include: [location.yaml]
run: [precision]
seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109]

studies:
  precision:
    extends: location
    attacks: [loss, lira_offline, rapid]
    paper: false
    vary: {recipe.precision: [float32, bfloat16]}
