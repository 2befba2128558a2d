# Snakemake uses this profile by itself.
cores: all
# The default scheduler starts a solver for every few jobs, which outlasts our small ones.
scheduler: greedy
# Outputs are written whole, and a receipt's name holds all that it depends on. If Snakemake reran
# a job for a reason of its own, it would skip the jobs after it.
ignore-incomplete: true
rerun-triggers: [mtime, params, input]
# The workflow holds a lock of its own, which a killed run does not leave behind.
nolock: true
