# Location (5,010 records, 446 bits, 30 classes) with RAPID's split, network and recipe.
# The archive is downloaded to <data_dir>/location/, unless it is there.
run: [location]
seeds: [0, 1, 2, 3, 4]

studies:
  location:
    dataset: location
    recipe: rapid_tabular
    attacks: [loss, watson, lira_offline, rapid, rmia, lira_online, rotation_offline, rotation_online]
    references: 4
    online_references: 8
    paper: true
