# Leakage found against models trained, for every attack on confidences that suits a table.
include: [location.yaml]
run: [cost, cost_once]
seeds: [0, 1, 2]

studies:
  cost:
    extends: location
    attacks: [watson, lira_offline, attack_d, rapid, rmia, lira_online, rotation_offline, rotation_online]
    paper: false
    vary:
      references, online_references: [4, 8, 16]
  cost_once:
    extends: location
    attacks: [loss, samia, trajectory, rapid_lira]
    paper: false

figures:
  figure4: {studies: [cost--4]}
  cost: {studies: [cost, cost_once]}
