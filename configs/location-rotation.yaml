# The rotation attacks on Location over 20 seeds, with and without the neighbours' residuals.
include: [location.yaml]
run: [rotation]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]

studies:
  rotation:
    extends: location
    attacks: [lira_offline, lira_online, rotation_offline, rotation_online]
    paper: false
    vary:
      settings.rotation_offline.neighbours, settings.rotation_online.neighbours: [true, false]
