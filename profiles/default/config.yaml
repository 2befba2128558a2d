# Snakemake uses this profile by itself. No result depends on it.
cores: all
# The default scheduler starts a solver for every few jobs, which outlasts our small ones.
scheduler: greedy
