# Snakemake uses this profile by itself.
cores: all
# The default scheduler starts a solver for every few jobs, which outlasts our small ones.
scheduler: greedy
# A killed job leaves no receipt, and the store takes only whole entries.
rerun-incomplete: true
# The workflow holds a lock of its own, which a killed run does not leave behind.
nolock: true
