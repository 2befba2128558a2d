# Snakemake uses this profile unless another is named. No result depends on it.
cores: all
# The default scheduler takes longer to choose small jobs than they take to run.
scheduler: greedy
