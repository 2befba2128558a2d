# Table 14's Location columns at full size: all seven attacks, and 128 references for LiRA.
include: [paper.yaml]
run: [location]
seeds: [0, 1, 2, 3, 4]

tables:
  table1: {studies: [location], attacks: []}
  table2: {studies: [location]}
figures:
  figure4: {studies: [location]}
